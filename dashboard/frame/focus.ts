/**
 * Keeps the keyboard's place through `draw`. An element loses the focus when it is moved, as a row is when the list's
 * order changes. If it is gone, the nearest focusable element that was around it takes over, and never a neighbour,
 * which might be another machine's button.
 */
export function keepingFocus(draw: () => void): void {
  const path: HTMLElement[] = [];
  for (let at = document.activeElement; at instanceof HTMLElement && at !== document.body; at = at.parentElement)
    path.push(at);
  draw();
  for (const element of path) {
    if (document.activeElement !== document.body && document.activeElement?.checkVisibility()) return;
    element.focus({ preventScroll: true });
  }
}
