// A reviewer's work on one sample, with undo. Until it is saved, the browser keeps a copy.
editor.Draft = class {
  /** `saved` is {graph, note, questions}; `about` is stored with it, to tell later what it was made against. */
  constructor(key, saved, about) {
    Object.assign(this, { key, about, saved: JSON.stringify(saved), past: [], future: [], typing: null, isKept: true });
    this.text = this.saved;
    Object.assign(this, JSON.parse(this.text));
  }

  get isUnsaved() {
    return this.text !== this.saved;
  }

  /** Keystrokes in one field, which share a `typing` name, are undone together. */
  change(alter, typing = null) {
    const state = JSON.parse(this.text);
    const result = alter(state);
    const text = JSON.stringify(state);
    if (text === this.text) return result;
    if (!typing || typing !== this.typing) this.past.push(this.text);
    this.future = [];
    this.become(text, typing);
    return result;
  }

  undo() {
    this.move(this.past, this.future);
  }

  redo() {
    this.move(this.future, this.past);
  }

  move(from, to) {
    if (!from.length) return;
    to.push(this.text);
    this.become(from.pop(), null);
  }

  become(text, typing) {
    Object.assign(this, { text, typing }, JSON.parse(text));
    this.isKept = editor.keep(this.key, this.isUnsaved ? { state: JSON.parse(text), ...this.about } : null);
  }

  markSaved() {
    this.saved = this.text;
    editor.keep(this.key, null);
  }
};
