// Gives a field a value as its picker would, or says that it takes no such value.
function (value) {
  // A framework may have put a setter of its own on the element, and would then miss the change.
  const type = this.localName === "select" ? "HTMLSelectElement" : "HTMLInputElement";
  const { set } = Object.getOwnPropertyDescriptor(this.ownerDocument.defaultView[type].prototype, "value");
  const before = this.value;
  set.call(this, value);
  const isSame = this.type === "range" ? Number(this.value) === Number(value) : this.value.toLowerCase() === value.toLowerCase();
  if (!isSame && (this.value === "" || ["range", "color"].includes(this.type))) {
    set.call(this, before);
    return false;
  }
  this.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  this.dispatchEvent(new Event("change", { bubbles: true }));
  return true;
}
