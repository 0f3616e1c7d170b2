// Block Kit as DOM nodes. `press(element, optionValue)` is called when a control is used.

import { el, plain, text } from "./mrkdwn.js";

const div = (className, ...children) => el("div", { className }, ...children);

const BLOCKS = {
  header: (block) => el("h3", {}, plain(block.text)),
  divider: () => el("hr"),
  context: (block) => div("context", block.elements.map((element) => div("text", text(element)))),
  actions: (block, press) => div("actions", block.elements.map((element) => control(element, press))),
  section: (block, press) =>
    div("section",
      div("body",
        block.text && div("text", text(block.text)),
        block.fields && div("fields", block.fields.map((field) => div("text", text(field))))),
      block.accessory && control(block.accessory, press)),
  input(block) {
    const optional = block.optional && el("small", {}, " (optional)");
    const node = el("fieldset", { name: block.block_id },
      el("legend", {}, plain(block.label), optional),
      Object.assign(field(block.element), { ariaLabel: plain(block.label) }),
      el("p", { className: "error", role: "alert" }),
      block.hint && el("p", { className: "hint" }, plain(block.hint)));
    node.dataset.key = JSON.stringify([block.block_id, block.element.action_id]);
    return node;
  },
};

export const blocks = (list, press) => div("blocks", list.map((block) => BLOCKS[block.type](block, press)));

export const button = (label, style, onclick) =>
  el("button", { type: "button", className: `button ${style ?? ""}`, onclick }, label);

function control(element, press) {
  if (element.type === "button") {
    const name = `${element.action_id} ${element.value}`; // by which it gets the focus back after a redraw
    return Object.assign(button(plain(element.text), element.style, () => press(element)), { name });
  }
  const node = field(element);
  node.onchange = ({ target }) => {
    if (target.value) press(element, target.value);
    if (element.type === "overflow") target.value = "";
  };
  return node;
}

function field(element) {
  const placeholder = element.placeholder ? plain(element.placeholder) : "";
  const value = element.initial_value ?? "";
  switch (element.type) {
    case "plain_text_input": return el(element.multiline ? "textarea" : "input", { placeholder, value });
    case "number_input": return el("input", { type: "number", step: "any", placeholder, value });
    case "static_select": return select(element, placeholder || "Choose");
    case "overflow": return Object.assign(select(element, "⋯"), { className: "overflow", ariaLabel: "More" });
  }
}

function select(element, placeholder) {
  const options = element.options.map((option) =>
    el("option", { value: option.value, selected: option.value === element.initial_option?.value }, plain(option.text)));
  return el("select", {}, el("option", { value: "" }, placeholder), options);
}

export const answerOf = (fieldset) => fieldset.elements[0].value;

// What was entered survives a redraw wherever the IDs stay the same, as in Slack.
export function carryAnswers(from, to) {
  const answers = new Map([...from.querySelectorAll("fieldset")].map((old) => [old.dataset.key, answerOf(old)]));
  for (const fieldset of to.querySelectorAll("fieldset")) {
    if (answers.has(fieldset.dataset.key)) fieldset.elements[0].value = answers.get(fieldset.dataset.key);
  }
}
