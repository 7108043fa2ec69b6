// Who is reviewing, and which page the address asks for.
(async () => {
  const { h, replace } = drivebench;
  const { button } = editor;
  const main = document.getElementById("main");
  const PAGES = new Map([["sample", editor.samplePage], ["progress", editor.teamPage], ["name", namePage]]);
  const failure = (error) =>
    [editor.notice("bad", error.message), h("p", null, h("a", { href: "#/queue" }, "Back to the queue"))];
  let visits = 0;

  const switchKey = () => ["in place of", editor.project.reviewer];

  /** A switch away from `--reviewer` lasts while that server runs. After a restart, the page asks again. */
  function knownReviewer() {
    const { reviewer, launch } = editor.project;
    if (!reviewer) return editor.kept(["reviewer"]);
    const chosen = editor.kept(switchKey()) ?? { name: reviewer };
    return chosen.name === reviewer || chosen.launch === launch ? chosen.name : null;
  }

  function namePage() {
    const input = h("input", { maxlength: 64, autocomplete: "off", value: editor.reviewer });
    const fault = h("div", { role: "alert" });
    const choose = async (name) => {
      try {
        await editor.get("queue", { reviewer: name });
      } catch (error) {
        return replace(fault, editor.notice("bad", error.message));
      }
      editor.reviewer = name;
      if (editor.project.reviewer) editor.keep(switchKey(), { name, launch: editor.project.launch });
      else editor.keep(["reviewer"], name);
      editor.forgetOrder();
      if (location.hash === "#/name") location.hash = "#/queue";
      else editor.route();
    };
    const { reviewers } = editor.project;
    const content = h(
      "form", {
        class: "card stack welcome",
        onsubmit: (event) => (event.preventDefault(), choose(input.value.trim())),
      },
      h("h1", null, "Who is reviewing?"),
      h("p", { class: "muted" }, "Your name goes on your reviews, and on every graph that you verify."),
      reviewers.length > 0 && h("div", { class: "row" }, reviewers.map((name) => button(name, () => choose(name)))),
      h("label", { class: "field" }, reviewers.length ? "Another name" : "Your name", input),
      fault, h("button", { class: "primary" }, "Continue"),
    );
    return { title: "Who is reviewing?", content, focus: content.querySelector("button, input") };
  }

  function drawTopbar(name) {
    const link = (label, href, isHere) => h("a", { href, "aria-current": isHere ? "page" : null }, label);
    replace(
      document.getElementById("topbar"),
      h("a", { class: "brand", href: "#/queue" }, "drivebench"),
      h(
        "nav", null,
        link("Queue", editor.queueLink, !PAGES.has(name)),
        link("Progress", "#/progress", name === "progress"),
      ),
      h(
        "div", { class: "row small who" }, h("span", { class: "muted" }, editor.project.name),
        editor.reviewer && h("a", { href: "#/name", title: "Review under another name" }, editor.reviewer),
        button("Keys", editor.showKeys, { key: "?" }),
      ),
    );
  }

  editor.route = async () => {
    const [, name, query] = location.hash.match(/^#\/(\w*)\??(.*)$/) ?? [];
    const [visit, left] = [(visits += 1), editor.page];
    if (left?.draft.isUnsaved) editor.toast(
      "Your unsaved work on ",
      h("a", { href: editor.linkTo(left.place) }, left.place.sample_id),
      " is kept in this browser.",
    );
    editor.page = null;
    main.inert = true;
    const open = editor.reviewer ? (PAGES.get(name) ?? editor.queuePage) : namePage;
    const shown = await Promise.resolve(open(new URLSearchParams(query))).catch((error) => ({
      title: "Not shown",
      content: failure(error),
    }));
    if (visit !== visits) return;
    [editor.page, editor.hasJustJudged] = [shown.page ?? null, false];
    document.title = `${shown.title} · drivebench review`;
    drawTopbar(name);
    replace(main, shown.content).inert = false;
    (shown.focus ?? main).focus({ preventScroll: true });
    scrollTo(0, 0);
  };

  try {
    editor.project = await editor.get("project");
  } catch (error) {
    return replace(main, editor.notice("bad", error.message));
  }
  editor.reviewer = knownReviewer();
  addEventListener("hashchange", editor.route);
  addEventListener(
    "beforeunload",
    (event) => (editor.page?.draft.isUnsaved || editor.hasDraftsAtRisk()) && event.preventDefault(),
  );
  await editor.route();
})();
