// Copying a new key, which is then kept out of the browser's history.
"use strict";

const newKey = document.getElementById("new-key");
if (newKey) {
  const copy = document.getElementById("copy-key");
  copy.hidden = !navigator.clipboard; // browsers have one only under HTTPS and on loopback
  copy.addEventListener("click", async () => {
    await navigator.clipboard.writeText(newKey.textContent);
    copy.textContent = "Copied";
  });
  copy.focus();
  history.replaceState(null, "", location.pathname); // so that a reload does not send the form again
  addEventListener("pagehide", () => newKey.closest("section").remove());
}
