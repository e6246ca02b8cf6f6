// Comforts only: every page works without this.

document.addEventListener("submit", (event) => {
  const form = event.target, button = event.submitter;
  const question = button?.dataset.confirm ?? form.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) return event.preventDefault();
  if (button && !("downloads" in button.dataset)) form.ariaBusy = button.ariaBusy = "true";
});

// Going back brings the page back as it was left.
addEventListener("pageshow", () => {
  for (const element of document.querySelectorAll("[aria-busy]")) element.ariaBusy = null;
});

for (const select of document.querySelectorAll("[data-submits]")) {
  select.addEventListener("change", () => select.form.submit());
}

document.querySelector("[data-filters]")?.addEventListener("input", (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  const has = (element) => element?.textContent.toLowerCase().includes(wanted);
  for (const setting of document.querySelectorAll(".setting")) {
    const heading = setting.closest(".card").querySelector("summary");
    setting.hidden = !(has(setting.querySelector("label")) || has(heading));
  }
  document.querySelectorAll(".group").forEach((group, index) => {
    group.hidden = !group.querySelector(".setting:not([hidden])");
    group.open = Boolean(wanted) || index === 0;
  });
});

const target =
  document.querySelector(".wrong") ?? document.getElementById(decodeURIComponent(location.hash.slice(1)));
for (let around = target; around; around = around.parentElement) {
  if (around instanceof HTMLDetailsElement) around.open = true;
}
target?.scrollIntoView({ block: "center" });
document.querySelector("header [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
