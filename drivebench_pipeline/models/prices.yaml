# US dollars per million tokens, for standard service and prompts below any long-context threshold.
# A `prices.yaml` of the same shape in the project's folder overrides single models, and so does `price:`
# on a model's entry. Prices change: compare with the provider's page before you rely on a budget.
#
#   input, output        required
#   cache_read           default: the input price
#   cache_write          default: the input price
#   batch_factor         what a batch costs relative to live requests; default 0.5
#   image_token_factor   for estimates, where a model counts more tokens an image than usual; default 1
models:
  # platform.claude.com/docs/en/about-claude/pricing, from stored copies read in December 2026.
  claude-fable-5-1: {input: 10, output: 50, cache_read: 0.25, cache_write: 12.5}
  claude-fable-5: {input: 10, output: 50, cache_read: 1, cache_write: 12.5}
  claude-opus-5-5: {input: 4, output: 20, cache_read: 0.2, cache_write: 5}
  claude-opus-5: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
  claude-opus-4-8: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
  claude-opus-4-7: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
  claude-opus-4-6: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
  claude-opus-4-5: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
  # Twice the batch prices that CausalDriveBench's tools list, with Anthropic's usual cache multipliers.
  claude-sonnet-4-6: {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}
  claude-haiku-4-5: {input: 1, output: 5, cache_read: 0.1, cache_write: 1.25}
  # Third-party copies of developers.openai.com/api/docs/pricing, dated March to June 2026.
  gpt-5.5: {input: 5, output: 30, cache_read: 0.5}
  gpt-5.4: {input: 2.5, output: 15, cache_read: 0.25}
  gpt-5.4-mini: {input: 0.75, output: 4.5, cache_read: 0.075}
  gpt-5.4-nano: {input: 0.2, output: 1.25, cache_read: 0.02}
  gpt-4o: {input: 2.5, output: 10, cache_read: 1.25}
  gpt-4o-mini: {input: 0.15, output: 0.6, cache_read: 0.075, image_token_factor: 33.4}
