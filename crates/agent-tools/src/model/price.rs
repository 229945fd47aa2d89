//! What tokens cost.

/// What a model's tokens cost, in US dollars for a million.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Price {
    input: f64,
    cached_input: f64,
    cache_writes: f64,
    output: f64,
    /// A request with more input than this pays twice for its input, and half again for its output.
    long_from: u64,
}

/// The tokens of one response. Those read from the cache or written to it are a part of `input`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Tokens {
    pub(super) input: u64,
    pub(super) cached: u64,
    pub(super) written_to_cache: u64,
    pub(super) output: u64,
}

impl Price {
    /// As of 2026-11.
    pub(super) const OF_DEFAULT_MODEL: Self = Self {
        input: 0.10,
        cached_input: 0.01,
        cache_writes: 0.125,
        output: 0.50,
        long_from: 272_000,
    };

    /// A price in US dollars for a million tokens in, and for a million out.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self { input, cached_input: input, cache_writes: input, output, long_from: u64::MAX }
    }

    /// Sets the prices of input that is read from the service's cache, and that is written to it.
    /// By default both are that of other input.
    #[must_use]
    pub fn with_cache(self, cached_input: f64, cache_writes: f64) -> Self {
        Self { cached_input, cache_writes, ..self }
    }

    pub(super) fn microdollars(self, tokens: Tokens) -> f64 {
        let cached = tokens.cached.min(tokens.input);
        let written = tokens.written_to_cache.min(tokens.input - cached);
        let input = (tokens.input - cached - written) as f64 * self.input
            + cached as f64 * self.cached_input
            + written as f64 * self.cache_writes;
        let output = tokens.output as f64 * self.output;
        if tokens.input > self.long_from { 2.0 * input + 1.5 * output } else { input + output }
    }
}
