// Draws each state that the server streams, and sends back what the user does.

import { answerOf, blocks, button, carryAnswers } from "./blocks.js";
import { dateToken, directory, el, isWebAddress, mrkdwn, plain, text } from "./mrkdwn.js";

const TITLES = { channel: "# gpus", dm: "Messages from GPU Hunter", home: "App Home" };
const OFFLINE = "The demo is not running. Start it again with: python -m bot --demo";
const $ = (id) => document.getElementById(id);
const tabs = [...document.querySelectorAll("[data-tab]")];
const readUpTo = { channel: "", dm: "" };
const drawn = new Map(); // by message or view ID: { version, node }
let state;
let tab = "channel";
let pressing = false;

function notify(message) {
  Object.assign($("notice"), { textContent: message, hidden: !message });
  for (const line of document.querySelectorAll(".failure")) line.textContent = message;
}

async function send(action, body = {}) {
  notify("");
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`page/${action}`, request).catch(() => null);
  if (!response?.ok) notify(response ? await response.text() : OFFLINE);
  return response?.ok;
}

function confirmed(question) {
  const dialog = $("confirm");
  dialog.returnValue = "";
  dialog.replaceChildren(el("form", {},
    el("h2", {}, plain(question.title)),
    el("div", { className: "content text" }, text(question.text)),
    el("div", { className: "buttons" },
      button(plain(question.deny), null, () => dialog.close()),
      button(plain(question.confirm), question.style ?? "primary", () => dialog.close("yes")))));
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

const presser = (surface) => async (element, option) => {
  if (element.confirm && !(await confirmed(element.confirm))) return;
  if (isWebAddress(element.url ?? "")) window.open(element.url, "_blank", "noreferrer");
  await send("click", { surface, action_id: element.action_id, value: element.value, option });
};

// Only what has changed is drawn again, so selections, focus and typing elsewhere are left alone.
function cached(id, version, draw) {
  const old = drawn.get(id);
  if (old?.version === version) return old.node;
  const node = draw();
  if (old) {
    const focused = old.node.contains(document.activeElement) && document.activeElement.name;
    carryAnswers(old.node, node);
    old.node.replaceWith(node);
    [...node.querySelectorAll("button")].find(({ name }) => name === focused)?.focus({ preventScroll: true });
  }
  drawn.set(id, { version, node });
  return node;
}

function place(parent, nodes) {
  for (const child of [...parent.children]) if (!nodes.includes(child)) child.remove();
  nodes.forEach((node, index) => parent.children[index] === node || parent.insertBefore(node, parent.children[index] ?? null));
}

function messageNode(message) {
  const mine = message.author === state.you;
  return el("article", { className: message.private ? "message private" : "message" },
    el("span", { className: mine ? "avatar" : "avatar bot" }, mine && "Y"),
    el("div", { className: "body" },
      el("div", { className: "byline" },
        el("strong", {}, state.names[message.author] ?? message.author),
        el("time", {}, dateToken(new Date(message.ts * 1000), "time")),
        message.private && el("span", { className: "tag" }, "Only visible to you")),
      message.blocks.length
        ? blocks(message.blocks, presser(message.ts))
        : el("div", { className: "text" }, mrkdwn(message.text))));
}

function drawConversation(name) {
  const pane = $(name);
  const { messages } = state[name];
  const atEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 60;
  place(pane, messages.map((message) => cached(message.ts, message.changed, () => messageNode(message))));
  if (atEnd) pane.scrollTop = pane.scrollHeight;
  if (tab === name) readUpTo[name] = messages.at(-1)?.ts ?? "";
  const unread = messages.filter((message) => message.ts > readUpTo[name]).length;
  Object.assign(document.querySelector(`[data-tab=${name}] .unread`), { textContent: unread, hidden: !unread });
}

function modalNode(view) {
  const form = el("form", { noValidate: true },
    el("h2", {}, plain(view.title)),
    el("div", { className: "content" }, blocks(view.blocks, presser(view.id))),
    el("div", { className: "buttons" },
      el("p", { className: "failure error" }),
      button(view.close ? plain(view.close) : "Close", null, closeModal),
      view.submit && el("button", { className: "button primary" }, plain(view.submit))));
  form.onsubmit = async (event) => {
    event.preventDefault();
    const answers = Object.fromEntries([...form.querySelectorAll("fieldset")].map((set) => [set.name, answerOf(set)]));
    const submit = event.submitter ?? {};
    submit.disabled = true;
    await send("submit", { surface: view.id, answers });
    submit.disabled = false;
    showError();
  };
  return form;
}

const showError = () => $("modal").querySelector(".invalid .error")?.scrollIntoView({ block: "center" });
const closeModal = () => send("close", { surface: state.modal.id });

function drawModal() {
  const dialog = $("modal");
  const view = state.modal;
  if (!view) return dialog.close();
  place(dialog, [cached(view.id, view.hash, () => modalNode(view))]);
  let isNews = false;
  for (const fieldset of dialog.querySelectorAll("fieldset")) {
    const error = view.errors[fieldset.name] ?? "";
    isNews ||= fieldset.querySelector(".error").textContent !== error;
    fieldset.querySelector(".error").textContent = error;
    fieldset.classList.toggle("invalid", Boolean(error));
  }
  if (!dialog.open) dialog.showModal();
  if (isNews) showError();
}

function draw() {
  if (!state || pressing) return;
  const { you, names, home, examples } = state;
  Object.assign(directory, { you, names });
  drawConversation("channel");
  drawConversation("dm");
  place($("home"), home ? [cached(home.id, home.hash, () => blocks(home.blocks, presser(home.id)))] : []);
  drawModal();
  if (!$("examples").children.length) {
    $("examples").append(...examples.map((line) => el("button", { onclick: () => run(line) }, line)));
  }
}

function show(name) {
  tab = name;
  $("title").textContent = TITLES[name];
  document.querySelector("footer").hidden = name !== "channel"; // the bot's Messages tab is read-only
  for (const link of tabs) {
    link.ariaCurrent = String(link.dataset.tab === name);
    $(link.dataset.tab).hidden = link.dataset.tab !== name;
  }
  pressing = false;
  draw();
  $(name).scrollTop = name === "home" ? 0 : $(name).scrollHeight;
  if (name === "home") send("home");
}

async function run(line) {
  if (!state) return notify(OFFLINE);
  const [command] = (state.examples[0] ?? "/gpu").split(" ");
  if (line.split(" ")[0] !== command) return notify(`Only the bot lives here. Try ${command} help.`);
  $(tab).scrollTop = $(tab).scrollHeight;
  return send("type", { line, channel: state[tab].id });
}

$("composer").onsubmit = async (event) => {
  event.preventDefault();
  const typed = $("line").value;
  $("line").value = "";
  if (typed.trim() && !(await run(typed.trim()))) $("line").value ||= typed;
};
$("modal").oncancel = (event) => {
  event.preventDefault();
  closeModal();
};
// A button that is replaced or moved between the press and the release gets no click.
function release() {
  setTimeout(() => {
    pressing = false;
    draw();
  });
}
const hold = ({ target }) => (pressing = target.matches("button"));
addEventListener("pointerdown", hold);
addEventListener("keydown", (event) => event.key === " " && hold(event));
for (const name of ["click", "mouseup", "pointercancel", "keyup", "contextmenu", "blur"]) addEventListener(name, release);
for (const link of tabs) link.onclick = () => show(link.dataset.tab);
show(tab);

const stream = new EventSource("page/stream");
stream.onopen = () => notify("");
stream.onerror = () => notify(OFFLINE);
stream.onmessage = (event) => {
  state = JSON.parse(event.data);
  draw();
};
