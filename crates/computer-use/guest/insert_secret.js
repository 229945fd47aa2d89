// Types a secret into this very field. Keystrokes could follow the focus to another site's page.
function (value, origin) {
  if (self.origin !== origin || !this.matches(":focus")) return false;
  // The dots keep it out of screenshots and the clipboard, even after a "show password".
  this.style.setProperty("-webkit-text-security", "disc", "important");
  // The browser's bubble of complaint would quote it.
  this.addEventListener("invalid", (event) => event.preventDefault());
  return document.execCommand("insertText", false, value);
}
