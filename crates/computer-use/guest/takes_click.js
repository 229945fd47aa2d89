// Whether a click on `hit` is a click on this element.
function (hit) {
  const slotted = [...this.querySelectorAll("slot")].flatMap((slot) => slot.assignedNodes({ flatten: true }));
  const own = [this, ...(this.labels ?? []), ...slotted];
  for (let node = hit.element ?? hit; node; node = node.assignedSlot ?? node.parentNode ?? node.host) {
    if (own.includes(node)) return true;
  }
  // Text that is slotted in is hit as its host.
  return slotted.some((node) => node.nodeType === Node.TEXT_NODE && node.parentNode === hit);
}
