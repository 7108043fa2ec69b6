# US dollars per million tokens, for standard service and prompts below any long-context threshold.
# A `prices.yaml` of the same shape in the project's folder overrides single models, and so does `price:`
# on a model's entry. Prices change: compare with the provider's page before you rely on a budget.
#
#   input, output        required
#   cache_read           default: the input price
#   cache_write          default: the input price
#   batch_factor         what a batch costs relative to live requests; default 0.5
#   image_token_factor   for estimates: the tokens counted for each 28 x 28 pixels of an image; default 1
#   max_image_tokens     for estimates: the most counted for a camera's image; default 4,784 times that factor
models:
  # platform.claude.com/docs/en/about-claude/pricing, from stored copies read in December 2026.
  claude-fable-5-1: {input: 10, output: 50, cache_read: 0.25, cache_write: 12.5}
  claude-fable-5: {input: 10, output: 50, cache_read: 1, cache_write: 12.5}
  claude-opus-5-5: {input: 4, output: 20, cache_read: 0.2, cache_write: 5}
  claude-opus-5: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
  claude-opus-4-8: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
  claude-opus-4-7: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
  claude-opus-4-6: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25, max_image_tokens: 1600}
  claude-opus-4-5: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25, max_image_tokens: 1600}
  # Third-party copies of the same page, dated 2026, with Anthropic's usual cache multipliers.
  claude-sonnet-5: {input: 2, output: 10, cache_read: 0.2, cache_write: 2.5}
  claude-sonnet-4-6: {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75, max_image_tokens: 1600}
  claude-sonnet-4-5: {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75, max_image_tokens: 1600}
  claude-haiku-4-5: {input: 1, output: 5, cache_read: 0.1, cache_write: 1.25, max_image_tokens: 1600}
  # A third party's copy of developers.openai.com/api/docs/pricing, taken on 2026-10-14.
  gpt-6-astra: {input: 10, output: 50, cache_read: 1, cache_write: 12.5}
  gpt-6.1-sol: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5}
  gpt-6-sol: {input: 2, output: 10, cache_read: 0.2, cache_write: 2.5}
  gpt-6-luna: {input: 0.1, output: 0.5, cache_read: 0.01, cache_write: 0.125}
  gpt-5.6-sol: {input: 4, output: 20, cache_read: 0.4, cache_write: 5}
  gpt-5.6-terra: {input: 2, output: 12, cache_read: 0.2, cache_write: 2.5}
  gpt-5.6-luna: {input: 0.2, output: 1.2, cache_read: 0.02, cache_write: 0.25}
  gpt-5.5: {input: 5, output: 30, cache_read: 0.5}
  gpt-5.4: {input: 2.5, output: 15, cache_read: 0.25}
  gpt-5.4-mini: {input: 0.75, output: 4.5, cache_read: 0.075, image_token_factor: 1.25, max_image_tokens: 2489}
  gpt-5.4-nano: {input: 0.2, output: 1.25, cache_read: 0.02, image_token_factor: 1.9, max_image_tokens: 3779}
  gpt-5.2: {input: 1.75, output: 14, cache_read: 0.175}
  gpt-5.1: {input: 1.25, output: 10, cache_read: 0.125, max_image_tokens: 910}
  gpt-5: {input: 1.25, output: 10, cache_read: 0.125, max_image_tokens: 910}
  gpt-5-mini: {input: 0.25, output: 2, cache_read: 0.025, image_token_factor: 1.25, max_image_tokens: 2489}
  gpt-5-nano: {input: 0.05, output: 0.4, cache_read: 0.005, image_token_factor: 1.9, max_image_tokens: 3779}
  gpt-4.1: {input: 2, output: 8, cache_read: 0.5, max_image_tokens: 1105}
  gpt-4.1-mini: {input: 0.4, output: 1.6, cache_read: 0.1, image_token_factor: 1.25, max_image_tokens: 2489}
  gpt-4.1-nano: {input: 0.1, output: 0.4, cache_read: 0.025, image_token_factor: 1.9, max_image_tokens: 3779}
  gpt-4o: {input: 2.5, output: 10, cache_read: 1.25, max_image_tokens: 1105}
  gpt-4o-2024-05-13: {input: 5, output: 15, max_image_tokens: 1105}
  gpt-4o-mini: {input: 0.15, output: 0.6, cache_read: 0.075, image_token_factor: 33.4, max_image_tokens: 36835}
  o3: {input: 2, output: 8, cache_read: 0.5, max_image_tokens: 975}
  o4-mini: {input: 1.1, output: 4.4, cache_read: 0.275, image_token_factor: 1.32, max_image_tokens: 2642}
  # LiteLLM 1.115.1's table. It has no price for claude-opus-5-6 or claude-sonnet-5-6, which the SDK lists.
  claude-fable-5-2: {input: 8, output: 40, cache_read: 0.2, cache_write: 10}
  claude-mythos-5-2: {input: 8, output: 40, cache_read: 0.2, cache_write: 10}
  claude-mythos-5-1: {input: 10, output: 50, cache_read: 0.25, cache_write: 12.5}
  claude-mythos-5: {input: 10, output: 50, cache_read: 1, cache_write: 12.5}
  claude-sonnet-5-5: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5}
  claude-haiku-5-5: {input: 0.1, output: 0.5, cache_read: 0.01, cache_write: 0.125}
  gpt-6.3-astra: {input: 8, output: 40, cache_read: 0.4, cache_write: 10}
  gpt-6.2-astra: {input: 8, output: 40, cache_read: 0.4, cache_write: 10}
  gpt-6.2-sol: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5}
  gpt-6.1-terra: {input: 1, output: 5, cache_read: 0.05, cache_write: 1.25}
  gpt-5.2-pro: {input: 21, output: 168}
