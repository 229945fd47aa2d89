// Resolves once the page has stopped changing, or after half a second, with whether it has loaded.
new Promise((resolve) => {
  const began = performance.now();
  let changed = began;
  const observer = new MutationObserver(() => (changed = performance.now()));
  observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
  const ends = (animation) =>
    animation.playState === "running" && Number.isFinite(animation.effect?.getComputedTiming().endTime);
  const check = () => {
    const now = performance.now();
    const left = 50 - (now - changed);
    if ((left <= 0 && !document.getAnimations().some(ends)) || now - began >= 500) {
      observer.disconnect();
      resolve(document.readyState === "complete");
    } else {
      setTimeout(check, left > 0 ? Math.ceil(left) : 10);
    }
  };
  check();
});
