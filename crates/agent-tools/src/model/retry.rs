//! When to try a request again, by the official client's rules. No I/O.

use std::time::{Duration, SystemTime};

use reqwest::{StatusCode, header::HeaderMap};

pub(super) const MAX_RETRIES: u32 = 2;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

/// Gives the pause before another attempt, if there should be one. `reply` is `None` after a
/// connection error or a timeout.
pub(super) fn pause(retries: u32, reply: Option<(StatusCode, &HeaderMap)>) -> Option<Duration> {
    if retries >= MAX_RETRIES {
        return None;
    }
    let backoff = Duration::from_secs_f64(
        (0.5 * 2_f64.powi(retries as i32)).min(8.0) * (1.0 - fastrand::f64() / 4.0),
    );
    let Some((status, headers)) = reply else { return Some(backoff) };
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let should_retry = match header("x-should-retry") {
        Some("true") => true,
        Some("false") => false,
        _ => matches!(status.as_u16(), 408 | 409 | 429 | 500..),
    };
    let seconds = |name, scale: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * scale).ok()
    };
    let until = || {
        httpdate::parse_http_date(header("retry-after")?)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    match seconds("retry-after-ms", 1e-3).or_else(|| seconds("retry-after", 1.0)).or_else(until) {
        _ if !should_retry => None,
        // Coming back sooner than asked would only be refused again.
        Some(asked) if asked > MAX_RETRY_AFTER => None,
        Some(asked) if !asked.is_zero() => Some(asked),
        _ => Some(backoff),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(retries: u32, status: u16, headers: &[(&'static str, &str)]) -> Option<u128> {
        let headers = headers
            .iter()
            .map(|&(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        pause(retries, Some((status.try_into().unwrap(), &headers))).map(|pause| pause.as_millis())
    }

    #[test]
    fn the_servers_word_outranks_the_status() {
        assert!(matches!(millis(0, 500, &[]), Some(375..=500)));
        assert!(matches!(millis(1, 408, &[("retry-after", "-1")]), Some(750..=1000)));
        assert_eq!(millis(2, 500, &[]), None);
        assert_eq!(millis(0, 400, &[("retry-after", "1")]), None);
        assert_eq!(millis(0, 500, &[("x-should-retry", "false")]), None);
        assert_eq!(millis(0, 400, &[("x-should-retry", "true"), ("retry-after", "3")]), Some(3000));
        assert_eq!(millis(0, 429, &[("retry-after-ms", "250"), ("retry-after", "3")]), Some(250));
        assert_eq!(millis(0, 429, &[("retry-after", "121")]), None);
        let soon = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(60));
        assert!(matches!(millis(0, 429, &[("retry-after", &soon)]), Some(50_000..=60_000)));
    }
}
