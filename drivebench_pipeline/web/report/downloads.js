// Saving what a card shows: its table or bars as CSV, or its chart as SVG.
(() => {
  const { h } = drivebench;
  const PAINT = ["fill", "fill-opacity", "stroke", "stroke-width", "opacity", "font-family", "font-size"];

  /** The words in a node. The part of a stacked bar says most in its title. */
  function textOf(node) {
    if (node instanceof Text) return node.data;
    if (node.matches(".axis, .visually-hidden")) return "";
    if (node.matches(".stacked > a")) return `${node.title}; `;
    const text = [...node.childNodes].map(textOf).join("");
    return node.matches("p, div, .badge") ? ` ${text} ` : text;
  }

  /** A spreadsheet would run a text that starts like a formula, so an apostrophe goes before it. */
  function field(node) {
    const text = textOf(node).replaceAll("−", "-").replace(/\s+/g, " ").trim();
    const isFormula = /^[=+\-@]/.test(text) && !/^[+-][\d.,]+( %)?$/.test(text);
    return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
  }

  function csv(card) {
    const whole = card.querySelector(".paged")?.drawAll() ?? card;
    const rows = [...whole.querySelectorAll("tr, .bars > a")].map((row) => [...row.children].map(field));
    const filled = rows[0].map((_, i) => rows.slice(1).some((row) => row[i] !== '""'));
    const lines = rows.map((row) => `${row.filter((_, i) => filled[i] || rows.length < 2).join(",")}\r\n`);
    return new Blob(["\ufeff", ...lines], { type: "text/csv" });
  }

  /** The file cannot use the report's style sheet, so each element takes its own paint along. */
  function picture(chart) {
    const copy = chart.cloneNode(true);
    const copies = [...copy.querySelectorAll("*")];
    chart.querySelectorAll("*").forEach((element, i) => {
      const style = getComputedStyle(element);
      for (const name of PAINT) copies[i].setAttribute(name, style.getPropertyValue(name));
      copies[i].removeAttribute("href");
    });
    return new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" });
  }

  function save(card, extension, blob) {
    const title = (card.querySelector("h2") ?? document.querySelector("h1")).textContent;
    const href = URL.createObjectURL(blob);
    h("a", { href, download: `${title.replace(/[^\p{L}\p{N}]+/gu, "-").toLowerCase()}.${extension}` }).click();
    URL.revokeObjectURL(href);
  }

  /** The buttons at a card's foot. The style sheet shows those for which the card has something. */
  drivebench.downloads = () => {
    const button = (extension, make) => {
      const onclick = ({ target }) => save(target.closest(".card"), extension, make(target.closest(".card")));
      return h("button", { type: "button", class: extension, onclick }, `Download ${extension.toUpperCase()}`);
    };
    return h(
      "div",
      { class: "downloads" },
      button("svg", (card) => picture(card.querySelector("svg.scatter"))),
      button("csv", csv),
    );
  };
})();
