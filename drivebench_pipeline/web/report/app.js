// Loads data on demand, and shows the page that the URL names: #/PAGE?source=…&filter=…
(() => {
  const { h, replace } = drivebench;
  const [pages, waiting, loaded] = [new Map(), new Map(), new Map()];
  const [nav, picker, main] = [
    h("nav", { "aria-label": "Pages" }),
    h("div"),
    h("main", { class: "page stack", tabindex: -1 }),
  ];
  const IF_MISSING = "If the report was published again, reload the page. Otherwise copy its whole folder, or write it again.";
  const indexFile = document.currentScript.dataset.index;
  let visits = 0;

  /**
   * Add a page: {id, title, render(context)}, with `order` for a tab of its own or `under` for another's.
   * A page with a `section` gets that section's `data` instead of a source, and is hidden without it.
   */
  drivebench.page = (page) => pages.set(page.id, page);

  drivebench.arrived = (data) => {
    for (const [name, value] of Object.entries(data)) {
      if (!value?.$columns) continue;
      data[name] = value.$rows.map((row) =>
        Object.fromEntries(value.$columns.map((column, i) => [column, row[i]])),
      );
    }
    waiting.set(document.currentScript, data);
  };

  function load(src) {
    const fetchScript = (resolve, reject) => {
      const settle = () => {
        if (waiting.has(script)) resolve(waiting.get(script));
        else {
          loaded.delete(src);
          reject(new Error(`${src} could not be loaded. ${IF_MISSING}`));
        }
        waiting.delete(script);
        script.remove();
      };
      const script = h("script", { src, onload: settle, onerror: settle });
      document.head.append(script);
    };
    if (!loaded.has(src)) loaded.set(src, new Promise(fetchScript));
    return loaded.get(src);
  }

  function url(page, params) {
    const set = Object.entries(params).filter(([, value]) => (value ?? "") !== "");
    return `#/${page}?${new URLSearchParams(set)}`;
  }

  /** Links keep the source, so that it survives a visit to a section. */
  const navigation = (page, source, params) => ({
    params,
    link: (to, more = {}) => url(to, { source: source?.name, ...more }),
    /** Change filters in the URL without leaving the page. */
    remember(changes) {
      Object.assign(params, changes);
      history.replaceState(history.state, "", url(page.id, { ...params, source: source?.name }));
    },
  });

  async function contextFor(page, source, params) {
    const files = new Map(source.files);
    return {
      ...navigation(page, source, params),
      source: source.name,
      presetsFromAbove: source.presets_from_above,
      summary: await load(files.get("summary")),
      load: (name) => load(files.get(name) ?? name),
    };
  }

  function drawBar(page, tabs, sources, source) {
    const current = (tab) => (tab.id === (page.under ?? page.id) ? "page" : null);
    const tab = (to) =>
      h("a", { href: url(to.id, { source: source?.name }), "aria-current": current(to) }, to.title);
    replace(nav, tabs.map(tab));
    nav.scrollLeft = (nav.querySelector("[aria-current]")?.offsetLeft ?? 0) - nav.offsetLeft - 100;
    const onchange = (event) => (location.hash = url(page.under ?? page.id, { source: event.target.value }));
    if (!picker.firstChild && sources.length > 1) {
      picker.append(
        h(
          "select",
          { "aria-label": "Source" },
          sources.map(({ name }) => h("option", { value: name }, name)),
        ),
      );
    }
    if (picker.firstChild) Object.assign(picker.firstChild, { value: source?.name ?? "", onchange });
    picker.hidden = Boolean(page.section);
  }

  /** Every page says whether its results are current, and what the labels are facts about. */
  async function framed(page, context) {
    const { notice, note, prose } = drivebench.parts;
    const { outdated, checked, synthetic, bases } = context.summary;
    return [
      outdated &&
        notice(
          "warn",
          "The project has changed since these results were made, so they are partial and unranked.",
        ),
      !checked &&
        notice(
          "warn",
          "The source could not be read for this report. Results are as the last run left them.",
        ),
      await page.render(context),
      note(
        synthetic && "The drives are synthetic. ",
        bases.length > 0 && prose(`About the labels: ${bases.join(" ")}`),
      ),
    ];
  }

  async function content(page, sources, source, params) {
    if (source) {
      const context = await contextFor(page, source, params);
      const { models } = context.summary;
      const unknown = ["model", "versus"].find((key) => params[key] && !models.includes(params[key]));
      if (!unknown) return framed(page, context);
      const instead = (name, text) => h("a", { href: url(page.id, { ...params, [unknown]: name }) }, text);
      return [
        h("h1", null, `No model called ${params[unknown]} is scored on ${source.name}`),
        h("p", { class: "row" }, models.map((name) => instead(name, name)), instead(null, "Go on without it")),
      ];
    }
    if (sources.length) {
      const links = sources.map(({ name }) => h("a", { href: url("leaderboard", { source: name }) }, name));
      return [h("h1", null, "This report has no such source"), h("p", { class: "row" }, links)];
    }
    const command = (text) => h("code", null, `drivebench ${text}`);
    return [
      h("h1", null, "Nothing to report yet"),
      h(
        "p",
        null,
        "Add a source with ",
        command("add PATH"),
        ", then use ",
        command("run"),
        " and ",
        command("report"),
        ".",
      ),
    ];
  }

  async function show() {
    const visit = ++visits;
    const [, id, query] = location.hash.match(/^#\/([^?]*)\??(.*)$/s) ?? [];
    const params = Object.fromEntries(new URLSearchParams(query));
    main.setAttribute("aria-busy", true);
    let [page, shown] = [pages.get("leaderboard"), null];
    try {
      const index = await load(indexFile);
      const [sources, sections] = [index.sources, new Map(index.sections)];
      const source = sources.find(({ name }) => name === (params.source ?? name));
      const summary = source && (await load(new Map(source.files).get("summary")));
      const suits = (p) => !p.when || (summary && p.when(summary));
      const usable = [...pages.values()].filter((p) =>
        p.section ? sections.has(p.section) : sources.length && suits(p),
      );
      const tabs = usable.filter((tab) => tab.order).sort((a, b) => a.order - b.order);
      page = usable.find((p) => p.id === id) ?? tabs[0] ?? page;
      drivebench.titles = new Map(page.section ? [] : summary?.titles);
      drawBar(page, tabs, sources, source);
      shown = page.section
        ? await page.render({
            ...navigation(page, source, params),
            data: await load(sections.get(page.section)),
          })
        : await content(page, sources, source, params);
    } catch (error) {
      shown = h("p", { class: "notice bad", role: "alert" }, error.message);
    }
    if (visit !== visits) return;
    replace(main, shown).setAttribute("aria-busy", false);
    document.title = `${page.title} · drivebench`;
    scrollTo(0, history.state?.top ?? 0);
    if (visit > 1 && !picker.contains(document.activeElement)) main.focus({ preventScroll: true });
  }

  // A page is drawn after the browser would have restored its place, so Back needs the place kept here.
  history.scrollRestoration = "manual";
  addEventListener("click", ({ target }) => target.closest("a") && history.replaceState({ top: scrollY }, ""));
  addEventListener("hashchange", show);
  addEventListener("DOMContentLoaded", () => {
    const skip = h(
      "button",
      { class: "visually-hidden", onclick: () => main.focus() },
      "Skip to the content",
    );
    document.body.append(
      h("header", { class: "topbar" }, skip, h("span", { class: "brand" }, "drivebench"), nav, picker),
      main,
    );
    show();
  });
})();
