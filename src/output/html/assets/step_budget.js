import { barChart, stackedBar } from "./bars.js";
import { el } from "./dom.js";
import { formatShare, formatTime, signed } from "./numbers.js";
import { swatch } from "./paints.js";
import { caption, card } from "./shell.js";

/**
 * @param {Step} step
 * @param {BudgetKey} key
 */
export function budgetParts(step, key) {
  return key.map((entry) => {
    const amount = step.budget_us[entry.id];
    return { ...entry, amount, text: formatTime(amount) };
  });
}

/**
 * Where a step's wall time goes. Its parts add up to the step.
 * @param {Step} step
 * @param {StepData} data
 */
export function budgetCard(step, data) {
  const parts = budgetParts(step, data.budget);
  const named = parts.filter(
    ({ id, amount }) => id === "matrix" || amount >= step.wall_us.likely / 200,
  );
  const figures = named.map((part) =>
    el(
      "div",
      { "data-budget": part.id },
      el("dt", {}, swatch(part.paint, part.name)),
      el("dd", {}, el("b", {}, part.text)),
    ),
  );
  const phases = Object.entries(step.phases_us)
    .filter(([, us]) => us > 0)
    .map(([name, us]) => `${name} ${formatTime(us)}`);
  const { low, likely, high } = step.wall_us;
  const measured =
    step.timed_steps > 0 ? `as timed over ${step.timed_steps} steps` : "as you measured";
  const range = data.wall_is_given ? measured : `${formatTime(low)} to ${formatTime(high)}`;
  const mfu = step.mfu === null ? "" : ` MFU is ${formatShare(step.mfu)}.`;
  const made = card(
    el("h3", {}, `${step.bounds === "none" ? "All this" : "A step"} takes ${formatTime(likely)}`),
    el("div", "budget", el("dl", {}, ...figures), stackedBar(parts)),
    caption(step.phases_us.backward > 0 && `By phase: ${phases.join(", ")}.`),
    caption(`Without the profiler, ${range}. Under it, ${formatTime(step.traced_us)}.${mfu}`),
  );
  made.classList.add("step-budget");
  return made;
}

/**
 * A check box for each of the first findings, and the step that the ticked ones leave.
 * @param {Job} job
 * @param {StepData} data
 */
export function choicesCard(job, data) {
  const walls = data.wall_by_choice_us;
  const boxes = job.report.findings.flatMap((finding, index) => {
    if (2 ** index >= walls.length || !finding.wall_saving_us) return [];
    const box = el("input", { type: "checkbox" });
    box.checked = job.report.plan?.findings.includes(index + 1) ?? false;
    return { box, bit: 2 ** index, index, rule: finding.rule, worth: el("span", "number") };
  });
  if (boxes.length === 0) return null;
  const outcome = el("div", { class: "outcome", role: "status" });
  const row = (
    /** @type {string} */ label,
    /** @type {string} */ paint,
    /** @type {number} */ us,
  ) => ({
    label,
    text: formatTime(us),
    parts: [{ paint, name: label, amount: us, text: formatTime(us) }],
  });

  function update() {
    const chosen = boxes.reduce((bits, { box, bit }) => bits | (box.checked ? bit : 0), 0);
    for (const { bit, worth } of boxes) {
      const change = walls[chosen | bit] - walls[chosen & ~bit];
      worth.textContent = signed(change, formatTime);
      worth.className = `number ${change > 0 ? "worse" : "better"}`;
    }
    const chart = barChart([
      row("As it is", "copy", walls[0]),
      row("With these", walls[chosen] > walls[0] ? "wait" : "dla", walls[chosen]),
    ]);
    chart.querySelector(".legend")?.remove();
    outcome.replaceChildren(chart);
  }

  const list = el(
    "div",
    { class: "choices", role: "group", "aria-label": "Fixes" },
    ...boxes.map(({ box, index, rule, worth }) =>
      el("label", {}, box, el("span", "ordinal", `${index + 1}`), el("code", {}, rule), worth),
    ),
  );
  list.addEventListener("change", update);
  update();
  return card(
    el("h3", {}, "With the fixes that you choose"),
    list,
    outcome,
    caption(
      "Savings need not add up. Beside each fix is what it changes, given the other ticked ones.",
    ),
  );
}
