// Keyboard shortcuts, and the list of them.
(() => {
  const { h } = drivebench;
  const go = (link) => link && (location.hash = link);
  const SAMPLE_KEYS = [
    [["j", "k"], "Next and previous sample", (page, n) => go([page.next, page.previous][n])],
    [["]", "["], "Next and previous claim or question", (page, n) => page.step([1, -1][n])],
    [
      ["1", "2", "3", "4"], "Make it sustaining, triggering, dormant or a distractor",
      (page, n) => page.setStanding(editor.STANDINGS[n]),
    ],
    [["Delete"], "Delete the selected node or edge", (page) => page.remove()],
    [["e"], "Go to the form", (page) => page.parts.inspector.querySelector("input, select, textarea, button")?.focus()],
    [["c", "q", "r", "d"], "Claims, questions, reviews, changes", (page, n) => page.openTab(editor.TABS[n])],
    [["+", "-"], "Accept or reject the question", (page, n) => editor.judgeQuestion(page, ["accept", "reject"][n])],
    [[".", ","], "Go half a second forward or back", (page, n) => page.stepTime([0.5, -0.5][n])],
    [["n"], "Write a note", (page) => page.note.focus()],
    [
      ["a", "f", "x"], "Accept, flag or reject the graph, and move on",
      (page, n) => editor.save(page, ["accept", "needs_review", "reject"][n]),
    ],
    [["Ctrl+z", "Ctrl+y"], "Undo and redo", (page, n) => (n ? page.redo() : page.undo())],
    [["Ctrl+s"], "Save the note and the questions' verdicts alone", (page) => editor.save(page)],
    [["u"], "Back to the queue", () => go(editor.queueLink)],
  ];
  const SAME_AS = { "=": "+", Backspace: "Delete", "Ctrl+Shift+z": "Ctrl+y" };

  editor.showKeys = () => {
    const row = ([keys, meaning]) =>
      [keys.map((key) => [h("kbd", null, key.replace(/\b[a-z]$/, (letter) => letter.toUpperCase())), " "]), meaning];
    return editor.dialog(
      "Keys",
      editor.table(["Key", "Action"], [...SAMPLE_KEYS, [["Esc"], "Leave a field, so that keys work again"]].map(row)),
      ["Close"],
    );
  };

  function nameOf({ key, ctrlKey, metaKey, altKey, shiftKey }) {
    const plain = key.length === 1 ? key.toLowerCase() : key;
    // AltGr, which many layouts need for brackets, shows as Ctrl with Alt.
    const prefix = metaKey || (ctrlKey && !altKey)
      ? `Ctrl+${shiftKey ? "Shift+" : ""}`
      : altKey && /\w/.test(plain) ? "Alt+" : "";
    return SAME_AS[prefix + plain] ?? prefix + plain;
  }

  document.addEventListener("keydown", (event) => {
    if (!event.key || document.querySelector("dialog")) return;
    const [name, { page }] = [nameOf(event), editor];
    const isTyping = event.target.matches("textarea, select, input:not([type=range], [type=checkbox])");
    if (isTyping && name === "Escape") return event.target.blur();
    if (isTyping && name !== "Ctrl+s") return;
    if (name === "?") return void editor.showKeys();
    if (!page) return editor.stepThroughQueue({ j: 1, k: -1 }[name]);
    const [keys, , act] = SAMPLE_KEYS.find(([known]) => known.includes(name)) ?? [];
    if (!act) return;
    event.preventDefault();
    // A held key must not accept a run of samples unseen.
    if (!event.repeat || !keys.includes("a")) act(page, keys.indexOf(name));
  });
})();
