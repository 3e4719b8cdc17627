// A key presses the control that has it as data-key. Everything works without this file too.

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input, select, textarea")) {
    if (event.key === "Escape" || (event.key === "Enter" && event.target.name === "note")) {
      event.target.blur();
    }
    return;
  }
  // A key that is held down would answer links that nobody has looked at.
  if (event.repeat) return;
  const control = [...document.querySelectorAll("[data-key]")].find(
    (each) => each.dataset.key === event.key.toLowerCase(),
  );
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.select();
  else control.click();
});

// While an answer is on its way, nothing else may start: leaving would hide whether it was saved.
const isSaving = () => document.body.classList.contains("saving");
document.addEventListener("submit", (event) => {
  if (isSaving()) event.preventDefault();
  else if (event.target.method === "post") document.body.classList.add("saving");
});
document.addEventListener("click", (event) => isSaving() && event.preventDefault(), true);
window.addEventListener("pageshow", () => document.body.classList.remove("saving"));
