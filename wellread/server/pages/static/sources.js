// Opens each link to a citation or an attachment in a panel beside the page, and shows the marked words. It builds on pages.js.
"use strict";

(() => {
  const isNarrow = matchMedia("(max-width: 52rem)");
  const panel = element("dialog", { id: "source-panel", ariaLabel: "Source" });
  const closer = element("button", { className: "close quiet", ariaLabel: "Close the source", textContent: "×" });
  const content = element("div", { className: "content" });
  let [opener, loading, isInHistory, isLeaving] = [null, null, false, false];

  function element(tag, properties) {
    return Object.assign(document.createElement(tag), properties);
  }

  function showMark(viewer) {
    viewer.querySelector(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
    const mark = viewer.querySelector("#cited");
    if (!mark) return;
    const { width, height } = mark.getBoundingClientRect();
    const inline = width > viewer.clientWidth ? "start" : mark.closest(".sheet") ? "center" : "nearest";
    mark.scrollIntoView({ block: height > innerHeight / 2 ? "start" : "center", inline });
  }

  async function viewerAt(address, signal) {
    const response = await fetch(address, { signal });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.redirected) return problem("Your session has ended. Reload the page to sign in again.");
    const refusal = page.querySelector("[role=alert]")?.textContent;
    return page.getElementById("viewer") ?? problem(refusal ?? `The server answered with status ${response.status}.`);
  }

  // `control` names the pager's control that was used, which keeps the focus on the next page.
  async function load(address, control) {
    loading?.abort();
    const { signal } = (loading = new AbortController());
    content.ariaBusy = "true";
    const lost = () => problem("The connection to the server was lost. Open the source again.");
    const viewer = await viewerAt(address, signal).catch(lost);
    if (signal.aborted) return;
    if (content.querySelector(".zoom :checked")) viewer.querySelector(".zoom input")?.setAttribute("checked", "");
    viewer.querySelector("[autofocus]")?.removeAttribute("autofocus");
    content.replaceChildren(viewer);
    content.ariaBusy = null;
    showLocalTimes();
    showMark(viewer);
    const next = viewer.querySelector(`[data-control="${control}"]`) ?? viewer.querySelector(".pane") ?? closer;
    if (panel.contains(document.activeElement) || document.activeElement === document.body) next.focus({ preventScroll: true });
  }

  // The page's text flows anew when the panel comes or goes, so the link is held where it was.
  function keepingPlace(change) {
    const before = opener.getBoundingClientRect().top;
    change();
    scrollBy(0, opener.getBoundingClientRect().top - before);
  }

  function open(link) {
    opener = link;
    content.replaceChildren(element("p", { className: "meta waiting", role: "status", textContent: "Opening the source…" }));
    // Where the panel covers the page, people take it for a page, and press Back to leave it.
    if (!panel.open && (isInHistory = isNarrow.matches)) history.pushState(null, "");
    if (!panel.open) keepingPlace(() => (isNarrow.matches ? panel.showModal() : panel.show()));
    closer.focus();
    load(link.href);
  }

  function close() {
    if (!isInHistory) return shut();
    if (!isLeaving) history.back();
    isLeaving = true;
  }

  function shut() {
    isInHistory = isLeaving = false;
    loading?.abort();
    // An answer that was drawn again has new links, whose addresses differ in the time of signing.
    const sameAs = (link) => link.className === opener.className && link.pathname.split(".").at(-3) === opener.pathname.split(".").at(-3);
    if (!opener.isConnected) opener = [...document.querySelectorAll("main a[href]")].find(sameAs) ?? document.getElementById("main");
    keepingPlace(() => panel.close());
    content.replaceChildren();
    opener.focus({ preventScroll: true });
  }

  document.addEventListener("change", (event) => {
    if (event.target.closest("#viewer .zoom")) showMark(event.target.closest("#viewer"));
  });
  const alone = document.getElementById("viewer");
  if (alone) return showMark(alone);

  panel.append(closer, content);
  document.body.append(panel);
  closer.addEventListener("click", close);
  addEventListener("popstate", () => isInHistory && shut());
  panel.addEventListener("cancel", (event) => {
    event.preventDefault();
    close();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && panel.open && !event.defaultPrevented && !event.isComposing) {
      event.preventDefault();
      close();
    }
  });
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (link?.origin !== location.origin || link.target || link.hasAttribute("download")) return;
    if (!link.pathname.startsWith("/cite/") && !("inPanel" in link.dataset) && !panel.contains(link)) return;
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    if (panel.contains(link)) load(link.href, link.dataset.control);
    else open(link);
  });
  panel.addEventListener("submit", (event) => {
    event.preventDefault();
    load(`${event.target.action}?${new URLSearchParams(new FormData(event.target))}`, "number");
  });
})();
