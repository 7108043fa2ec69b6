// One model's answer on a sample's page: the response, the reading taken from it, the judges and the lineage.
(() => {
  const { h, words } = drivebench;
  const { badge, count, dollars, metres, note, notice, plural, prose } = drivebench.parts;
  const WHY_NO_ANSWER = {
    unparsed: "No answer could be read from the response.",
    error: "The request failed.",
    missing: "There is no response to the current version of the task.",
    pending: "The request waits in a batch.",
    unscored: "It is unscored. Free-text answers are scored only by a judge, under the strict protocol.",
  };
  const joined = (...parts) => parts.filter(Boolean).join(" · ");
  const folded = (title, ...content) => h("details", null, h("summary", { class: "small" }, title), content);
  const quoted = (text) => (/^[\w./+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

  function reading(answer) {
    if (answer.status !== "ok")
      return notice("warn", WHY_NO_ANSWER[answer.status], answer.error && [h("br"), prose(answer.error)]);
    const given = answer.predicted && [" ", drivebench.answerBadge("ok", answer.predicted, answer.correct)];
    const errors =
      answer.task !== "qa" && ` a path with ADE ${metres(answer.ade_m)} and FDE ${metres(answer.fde_m)}`;
    return h(
      "p",
      { class: "reading" },
      "Read as",
      errors,
      given,
      h("span", { class: "muted small" }, ` under the ${answer.protocol} protocol`),
    );
  }

  const judgement = ({ judge, marks, reasons }, isPartial) =>
    h(
      "div",
      { class: "judgement" },
      h("h3", null, `Judged by ${judge}`, isPartial && [" ", badge("partial", "warn")]),
      isPartial && note("Judging is unfinished, so these scores may be for an earlier response."),
      reasons.map((reason, i) => [
        h(
          "p",
          { class: "row" },
          marks
            .filter((mark) => mark[2] === i)
            .map(([dimension, score]) =>
              badge(`${words(dimension)}: ${score}`, ["bad", "", "good"][score] ?? "warn"),
            ),
        ),
        reason && note(reason),
      ]),
    );

  function lineage({ source, params }, { graph, review, record, prompts }, question, answer) {
    const { bill } = answer;
    const id = [
      answer.model,
      source,
      params.scene,
      params.sample,
      answer.question_id,
      ...(answer.task === "cte" ? ["cte"] : []),
    ];
    const steps = [
      [
        "Request",
        [
          joined(
            answer.preset && `preset ${answer.preset}`,
            bill?.provider,
            bill?.provider_model,
            bill?.time,
            bill && `${count(bill.input_tokens)} + ${count(bill.output_tokens)} tokens`,
            bill && (bill.cost_usd === null ? "no price" : dollars(bill.cost_usd)),
            answer.request_key ? `key ${answer.request_key}` : "nothing was sent",
          ),
          prompts[answer.prompt] && folded("The prompt", h("pre", { tabindex: 0 }, prompts[answer.prompt])),
        ],
      ],
      question && [
        "Question",
        joined(question.question_id, `by ${question.author}`, question.pair_id && `pair ${question.pair_id}`),
      ],
      graph && ["Graph", joined(`by ${graph.author}`, graph.basis)],
      graph && [
        "Review",
        joined(
          graph.verified_by ? `verified by ${graph.verified_by}` : "not verified",
          words(review?.status),
          ...(review?.reasons ?? []),
        ),
      ],
      [
        "Record",
        joined(
          record.synthetic ? "synthetic" : record.dataset,
          record.log_id,
          record.location,
          record.frame_index !== null && `keyframe ${record.frame_index}`,
        ),
      ],
      [
        "Raw files",
        folded(
          plural(record.raw_files.length, "file"),
          h("pre", { tabindex: 0 }, record.raw_files.join("\n")),
        ),
      ],
      ["In the project", h("code", null, `drivebench why ${quoted(id.join("/"))}`)],
    ];
    return folded(
      "Where this score comes from",
      h(
        "dl",
        { class: "lineage" },
        steps.filter(Boolean).map(([name, text]) => [h("dt", null, name), h("dd", null, text)]),
      ),
    );
  }

  /** The question as a model without the marked picture was given it. */
  function inWords({ prompts }, question, answer) {
    const prompt = prompts[answer.prompt]?.toLowerCase() ?? "";
    const marks = question?.marks ?? [];
    if (answer.task !== "qa" || !marks.length || !marks.every((mark) => prompt.includes(mark.in_words.toLowerCase())))
      return null;
    const options = question.options && marks.map(({ tag, in_words }) => ` ${tag}) ${in_words}.`);
    return h("p", { class: "small in-words" }, h("strong", null, "Asked in words: "), question.question_in_words, options);
  }

  drivebench.answerView = (context, page, question, answer) =>
    h(
      "div",
      { class: `stack answer ${answer.task}` },
      h(
        "h3",
        null,
        answer.task === "qa" ? "Response" : "Predicted path",
        " ",
        ["refused", "truncated"].includes(answer.ending) && badge(answer.ending, "warn"),
      ),
      answer.response !== null &&
        answer.status !== "missing" &&
        h("pre", { class: "response", tabindex: 0 }, answer.response),
      answer.superseded_responses?.length > 0 &&
        folded(
          plural(answer.superseded_responses.length, "earlier response"),
          answer.superseded_responses.map((text) => h("pre", null, text)),
        ),
      reading(answer),
      inWords(page, question, answer),
      answer.judges.map((found) => judgement(found, context.summary.partly_judged.includes(answer.model))),
      lineage(context, page, question, answer),
    );
})();
