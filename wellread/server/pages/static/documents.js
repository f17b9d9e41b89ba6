// The page of documents: sending files with their progress, dropping folders, and following the queue.
"use strict";

(() => {
  const FOLLOW_MILLISECONDS = 1000;
  const FILES_AT_ONCE = 20;
  const BYTES_AT_ONCE = 4e6;
  const HEADERS_BYTES = 2000; // what a file's part of a request may need beside the file
  const here = document.getElementById("documents").dataset.address;
  const form = document.getElementById("upload");
  const transfer = document.getElementById("transfer");
  const notSent = document.getElementById("not-sent");
  const outbox = { files: [], count: 0, sentCount: 0, bytes: 0, sentBytes: 0, request: null, isBusy: false };
  let nextUpdate;

  // The page may be the reply to a form, or name no collection. Either way, a reload must show this list.
  history.replaceState(null, "", here + location.hash);
  if (!form) return;
  const mostBytes = form.dataset.mostMegabytes * 1e6;

  function tell(text) {
    notSent.append(Object.assign(document.createElement("p"), { textContent: text }));
    notSent.hidden = false;
  }

  function causeIn(html) {
    const reply = new DOMParser().parseFromString(html, "text/html");
    return reply.querySelector("main [role=alert]")?.textContent ?? "The server did not take it.";
  }

  function nameOf(control) {
    return control.id || `${control.getAttribute("href") ?? control.form?.getAttribute("action")} ${control.textContent}`;
  }

  // A fresh part must not take away ticks, the keyboard's place or the place in the queue.
  function keepingPlace(change) {
    const ticked = [...document.querySelectorAll("#listing :checked, #listing [open]")];
    const focused = document.activeElement;
    const part = focused.closest("[data-swap]")?.id;
    const scrolled = document.querySelector(".queue").scrollTop;
    change();
    for (const old of ticked) document.getElementById(old.id)?.toggleAttribute(old.open ? "open" : "checked", true);
    showScripted();
    document.querySelector(".queue").scrollTop = scrolled;
    if (focused.isConnected || !part) return;
    const controls = [...document.getElementById(part).querySelectorAll("a, button, input, summary")];
    const successor = controls.find((each) => nameOf(each) === nameOf(focused)) ?? controls.find((each) => each.offsetParent);
    (successor ?? document.getElementById("main")).focus({ preventScroll: true });
  }

  async function update() {
    clearTimeout(nextUpdate);
    document.getElementById("out-of-touch")?.remove();
    try {
      if (!document.hidden) await refresh(here, keepingPlace);
    } catch (error) {
      const text = error.isFinal ? error.message : "The server does not answer. This page keeps trying.";
      document.getElementById("uploads").before(Object.assign(problem(text), { id: "out-of-touch" }));
      if (error.isFinal) return;
    }
    follow();
  }

  function follow() {
    clearTimeout(nextUpdate);
    if (document.querySelector("[data-following]")) nextUpdate = setTimeout(update, FOLLOW_MILLISECONDS);
  }

  function showScripted() {
    for (const each of document.querySelectorAll("[data-scripted]")) each.hidden = false;
  }

  function showTransfer(name, bytesNow) {
    const share = Math.min((outbox.sentBytes + bytesNow) / (outbox.bytes || 1), 1);
    const place = outbox.count > 1 ? `, file ${outbox.sentCount + 1} of ${outbox.count}` : "";
    transfer.hidden = false;
    transfer.querySelector("p").textContent = `Sending ${name}${place}`;
    transfer.querySelector("progress").value = share;
  }

  // Only XMLHttpRequest tells how much of a request has been sent.
  function post(batch) {
    const body = new FormData(form);
    body.delete("files");
    body.set("by_script", "true");
    for (const { file, name } of batch) body.append("files", file, name);
    return new Promise((resolve) => {
      const request = (outbox.request = new XMLHttpRequest());
      request.open("POST", form.getAttribute("action"));
      request.upload.onprogress = (event) => showTransfer(batch[0].name, event.loaded);
      request.onloadend = () => resolve(request);
      showTransfer(batch[0].name, 0);
      request.send(body);
    });
  }

  // Small files go together, since the server limits the requests in a minute.
  function nextBatch() {
    const batch = [];
    let bytes = 0;
    while (outbox.files.length && batch.length < FILES_AT_ONCE) {
      bytes += outbox.files[0].file.size + HEADERS_BYTES;
      if (batch.length && bytes > Math.min(BYTES_AT_ONCE, mostBytes)) break;
      batch.push(outbox.files.shift());
    }
    return batch;
  }

  async function sendAll() {
    outbox.isBusy = true;
    while (outbox.files.length) {
      const batch = nextBatch();
      const request = await post(batch);
      if (request.status === 429) {
        outbox.files.unshift(...batch);
        await new Promise((resolve) => setTimeout(resolve, 2 * FOLLOW_MILLISECONDS));
        continue;
      }
      if (request.status !== 204 && outbox.request) {
        const cause = request.status ? causeIn(request.responseText) : "The connection failed, or a file could not be opened.";
        tell(`Not sent: ${batch.map((each) => each.name).join(", ")}. ${cause}`);
      }
      outbox.sentCount += batch.length;
      outbox.sentBytes += batch.reduce((sum, each) => sum + each.file.size, 0);
      if (!outbox.files.length || !document.querySelector("[data-following]")) await update();
    }
    Object.assign(outbox, { count: 0, sentCount: 0, bytes: 0, sentBytes: 0, request: null, isBusy: false });
    transfer.hidden = true;
  }

  function stopSending() {
    const request = outbox.request;
    tell("The transfer was stopped. The files that had arrived are listed below.");
    Object.assign(outbox, { files: [], request: null });
    request?.abort();
  }

  function send(files) {
    if (!outbox.isBusy) Object.assign(notSent, { hidden: true, textContent: "" });
    const shown = files.filter((each) => !each.name.includes("/."));
    if (shown.length < files.length) tell("Hidden files and folders, whose names begin with a dot, were left out.");
    if (!files.length) tell("There is no file in that folder.");
    for (const each of shown.sort((a, b) => a.name.localeCompare(b.name))) {
      if (each.file.size + HEADERS_BYTES > mostBytes) {
        tell(`Not sent: ${each.name} is larger than ${form.dataset.mostMegabytes} MB. Split it, or ask an admin to raise the limit.`);
        continue;
      }
      outbox.files.push(each);
      outbox.count += 1;
      outbox.bytes += each.file.size;
    }
    if (!outbox.isBusy) sendAll();
  }

  async function filesIn(entry) {
    const name = entry.fullPath.slice(1);
    if (entry.isFile) return [{ name, file: await new Promise((resolve, reject) => entry.file(resolve, reject)) }];
    if (name.includes("/.")) return [{ name }]; // such as .git, which may be huge
    const reader = entry.createReader();
    const found = [];
    for (;;) {
      const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject)); // a hundred at most
      if (!some.length) return found;
      for (const each of some) found.push(...(await filesIn(each)));
    }
  }

  async function takeDropped(items) {
    const reading = [...items]
      .filter((item) => item.kind === "file")
      .map((item) => [item.webkitGetAsEntry(), item.getAsFile()])
      .map(([entry, file]) => (entry ? filesIn(entry) : [{ name: file.name, file }]));
    try {
      send((await Promise.all(reading)).flat());
    } catch (error) {
      tell(`Nothing was sent, since a file could not be opened: ${error.message}`);
    }
  }

  // The queue's buttons must not leave the page, which would end a transfer.
  async function submitInPlace(event) {
    event.preventDefault();
    const body = new URLSearchParams(new FormData(event.target, event.submitter));
    try {
      const reply = await fetch(event.target.getAttribute("action"), { method: "POST", body });
      if (!reply.ok) tell(causeIn(await reply.text()));
    } catch {
      tell("The server does not answer, so nothing was changed. Try again.");
    }
    await update();
  }

  document.body.classList.add("scripted");
  showScripted();
  form.querySelector("[data-unscripted]").hidden = true;
  for (const picker of form.querySelectorAll("[type=file]")) {
    picker.closest("label").classList.add("button");
    picker.addEventListener("change", () => {
      send([...picker.files].map((file) => ({ file, name: file.webkitRelativePath || file.name })));
      picker.value = "";
    });
  }
  form.querySelector(".pick").classList.add("primary");
  transfer.querySelector("button").addEventListener("click", stopSending);
  for (const kind of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(kind, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", kind === "dragover");
      if (kind === "drop") takeDropped(event.dataTransfer.items);
    });
  }
  const main = document.getElementById("main");
  main.addEventListener("submit", (event) => event.target.closest("#uploads, #ingest") && submitInPlace(event));
  main.addEventListener("change", ({ target }) => {
    if (target.id !== "choose-all") return;
    for (const box of main.querySelectorAll("[name=ids]:enabled")) box.checked = target.checked;
  });
  addEventListener("beforeunload", (event) => outbox.request?.readyState < XMLHttpRequest.DONE && event.preventDefault());
  follow();
})();
