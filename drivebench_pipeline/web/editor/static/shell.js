// What every page of the editor uses: the server, the browser's storage, links, dialogs and notices.
const editor = { project: null, reviewer: null, page: null, hasJustJudged: false };
(() => {
  const { h, replace } = drivebench;
  const TOAST_MS = 6000;
  const STATUSES = {
    unreviewed: ["Unreviewed", ""], awaits_second: ["Awaits a second review", "accent"], accepted: ["Verified", "good"],
    needs_review: ["Flagged", "warn"], disputed: ["Disputed", "bad"], outdated: ["Review outdated", "warn"],
    damaged: ["Review damaged", "bad"], rejected: ["Rejected", "bad"],
  };

  async function answer(request) {
    const response = await request.catch(() => {
      throw new Error("The editor's server does not answer. Start `drivebench review` again.");
    });
    const body = await response.json().catch(() => ({ message: "The server failed. Its terminal says why." }));
    if (!response.ok) throw Object.assign(new Error(body.message), { status: response.status });
    return body;
  }
  editor.get = (name, query) => answer(fetch(`api/${name}?${new URLSearchParams(query)}`));
  editor.post = (name, body) =>
    answer(
      fetch(
        `api/${name}`,
        { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) },
      ),
    );

  /** A browser may refuse storage. What it refuses lasts until the tab closes, and `keep` is false. Null forgets. */
  const storageKey = (key) => JSON.stringify([editor.project.id, ...key]);
  const refused = new Map();
  editor.hasDraftsAtRisk = () => [...refused.values()].some((value) => value?.state);
  editor.keep = (key, value) => {
    try {
      if (value === null) localStorage.removeItem(storageKey(key));
      else localStorage.setItem(storageKey(key), JSON.stringify(value));
      refused.delete(storageKey(key));
    } catch {
      refused.set(storageKey(key), value);
    }
    return !refused.get(storageKey(key));
  };
  editor.kept = (key) => {
    try {
      return refused.has(storageKey(key))
        ? refused.get(storageKey(key))
        : JSON.parse(localStorage.getItem(storageKey(key)));
    } catch {
      return null;
    }
  };

  editor.placeOf = ({ source, scene_id, sample_id }) => ({ source, scene_id, sample_id });
  editor.linkTo = (place) => `#/sample?${new URLSearchParams(editor.placeOf(place))}`;
  editor.draftKey = (place) => ["draft", editor.reviewer, editor.linkTo(place)];
  editor.isMe = (name) => name?.toLowerCase() === editor.reviewer.toLowerCase();
  editor.count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
  editor.badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);
  editor.statusName = (status) => STATUSES[status][0];
  editor.statusBadge = (status) => editor.badge(...STATUSES[status]);
  editor.notice = (tone, text, ...actions) =>
    h("div", { class: `notice row ${tone}` }, h("span", { class: "grow" }, text), actions);
  editor.table = (header, rows) =>
    h("div", { class: "scroll" }, h(
      "table", null,
      h("thead", null, h("tr", null, header.map((name) => h("th", { scope: "col" }, name)))),
      h("tbody", null, rows.map((cells) => h("tr", null, cells.map((cell) => h("td", null, cell))))),
    ));

  /** Redraw an element, and give the focus back to the control of the same name. */
  editor.redraw = (element, ...children) => {
    const name = element.contains(document.activeElement) && document.activeElement.dataset.name;
    const [scrolled, fresh] = [element.scrollTop, replace(element.cloneNode(), children)];
    // A button that is swapped between press and release loses the click.
    if (fresh.isEqualNode(element) && !fresh.querySelector("input, select, textarea")) return;
    element.replaceChildren(...fresh.childNodes);
    element.scrollTop = scrolled;
    if (name) element.querySelector(`[data-name="${CSS.escape(name)}"]`)?.focus({ preventScroll: true });
  };

  let toastTimer;
  editor.toast = (...content) => {
    const toast = replace(document.getElementById("toast"), content);
    clearTimeout(toastTimer);
    toastTimer = setTimeout(() => replace(toast), TOAST_MS);
  };

  /** Resolves to the label of the button pressed, or to "" for Escape. The first button has the focus. */
  editor.dialog = (title, content, labels) =>
    new Promise((resolve) => {
      const onclose = () => (dialog.remove(), resolve(dialog.returnValue));
      const button = (label, index) =>
        h("button", { type: "button", autofocus: index === 0, onclick: () => dialog.close(label) }, label);
      const dialog = h(
        "dialog", { class: "card", "aria-label": title, onclose },
        h("div", { class: "stack" }, h("h2", null, title), content, h("div", { class: "row" }, labels.map(button))),
      );
      document.body.append(dialog);
      dialog.showModal();
    });
})();
