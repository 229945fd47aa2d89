// Resolves once the page has stopped changing, or after half a second, with "loading", with "still",
// or with "idle" if it never changed.
new Promise((resolve) => {
  const began = performance.now();
  let [changed, isIdle] = [began, true];
  const observer = new MutationObserver(() => (changed = performance.now()));
  observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
  const ends = (animation) =>
    animation.playState === "running" && Number.isFinite(animation.effect?.getComputedTiming().endTime);
  const check = () => {
    const now = performance.now();
    const left = 50 - (now - changed);
    const isMoving = document.getAnimations().some(ends);
    isIdle &&= !isMoving && changed === began;
    if ((left <= 0 && !isMoving) || now - began >= 500) {
      observer.disconnect();
      resolve(document.readyState !== "complete" ? "loading" : isIdle ? "idle" : "still");
    } else {
      setTimeout(check, left > 0 ? Math.ceil(left) : 10);
    }
  };
  check();
});
