//! Decides which line runs next and which result is written next, in bounded memory. No I/O.

use std::collections::{BTreeMap, HashSet, VecDeque};

use super::line::Line;

/// The most that is held of lines that wait to run, and of results that wait to be written.
const MAX_HELD_BYTES: usize = 32 << 20;
/// How far to read past a busy session's lines, in search of others to run.
const MAX_WAITING: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Schedule {
    jobs: usize,
    max_sessions: usize,
    ordered: bool,
    added: u64,
    written: u64,
    waiting: VecDeque<(u64, Line)>,
    waiting_bytes: usize,
    running: usize,
    running_closes: usize,
    open_sessions: HashSet<String>,
    busy_sessions: HashSet<String>,
    replies: BTreeMap<u64, String>,
    reply_bytes: usize,
}

impl Schedule {
    pub(super) fn new(jobs: usize, max_sessions: usize, ordered: bool) -> Self {
        Self { jobs, max_sessions, ordered, ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.written == self.added
    }

    pub(super) fn wants_more(&self) -> bool {
        let needed = self.waiting.is_empty() || self.running < self.jobs;
        needed && self.waiting.len() < MAX_WAITING && self.waiting_bytes < MAX_HELD_BYTES
    }

    pub(super) fn add(&mut self, line: Line) {
        self.waiting_bytes += line.bytes;
        self.waiting.push_back((self.added, line));
        self.added += 1;
    }

    /// Gives a line to run now, with its place among the lines.
    pub(super) fn start_next(&mut self) -> Option<(u64, Line)> {
        if self.running == self.jobs {
            return None;
        }
        let is_backed_up = self.reply_bytes > MAX_HELD_BYTES;
        let mut will_close = self.running_closes > 0;
        let mut passed_over = HashSet::new();
        let at = self.waiting.iter().position(|(place, line)| {
            // The line that all results are waiting for must run, however many they are.
            if is_backed_up && !(self.ordered && *place == self.written) {
                return false;
            }
            let Some(name) = line.json.session() else { return true };
            let is_open = self.open_sessions.contains(name);
            // At the cap, a new session waits for an earlier line to close one, if any will.
            let lacks_room =
                !is_open && will_close && self.open_sessions.len() >= self.max_sessions;
            will_close |= line.json.closes() && is_open;
            passed_over.insert(name) && !lacks_room && !self.busy_sessions.contains(name)
        })?;
        let (place, line) = self.waiting.remove(at)?;
        self.waiting_bytes -= line.bytes;
        self.running += 1;
        self.running_closes += usize::from(line.json.closes());
        self.open_sessions.extend(line.json.session().map(String::from));
        self.busy_sessions.extend(line.json.session().map(String::from));
        Some((place, line))
    }

    pub(super) fn finish(&mut self, place: u64, line: &Line, reply: String) {
        self.running -= 1;
        self.running_closes -= usize::from(line.json.closes());
        if let Some(name) = line.json.session() {
            self.busy_sessions.remove(name);
            if line.json.closes() {
                self.open_sessions.remove(name);
            }
        }
        self.reply_bytes += reply.capacity();
        self.replies.insert(place, reply);
    }

    /// Forgets the sessions that were refused, or have expired.
    pub(super) fn retain_sessions(&mut self, is_open: impl Fn(&str) -> bool) {
        self.open_sessions.retain(|name| self.busy_sessions.contains(name) || is_open(name));
    }

    pub(super) fn has_reply(&self) -> bool {
        self.replies.keys().next().is_some_and(|&place| !self.ordered || place == self.written)
    }

    pub(super) fn take_reply(&mut self) -> String {
        let (_, reply) = self.replies.pop_first().unwrap_or_default();
        self.reply_bytes -= reply.capacity();
        self.written += 1;
        reply
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(jobs: usize, max_sessions: usize, lines: &[&str]) -> Schedule {
        let mut schedule = Schedule::new(jobs, max_sessions, true);
        for fields in lines {
            schedule.add(Line::parse(0, format!(r#"{{"code": ""{fields}}}"#).into()));
        }
        schedule
    }

    fn started(schedule: &mut Schedule) -> BTreeMap<u64, Line> {
        std::iter::from_fn(|| schedule.start_next()).collect()
    }

    #[test]
    fn others_run_on_behind_a_slow_line_until_their_results_pile_up() {
        let mut schedule = schedule(2, 1, &[""; 100]);
        let (_, slow) = schedule.start_next().unwrap();
        let mut finished = 0;
        while let Some((place, line)) = schedule.start_next() {
            schedule.finish(place, &line, "x".repeat(1 << 20));
            finished += 1;
        }
        assert_eq!(finished, 33);
        assert!(!schedule.has_reply());
        schedule.finish(0, &slow, "first".into());
        assert_eq!(schedule.take_reply(), "first");
    }

    #[test]
    fn a_session_runs_in_order_and_a_new_one_waits_for_room() {
        let (a, b) = (r#", "session": "a""#, r#", "session": "b""#);
        let mut schedule = schedule(9, 1, &[a, &format!(r#"{a}, "close": true"#), b, b, ""]);
        let mut running = started(&mut schedule);
        assert!(running.keys().eq(&[0, 4]));
        for place in 0..3 {
            schedule.finish(place, &running[&place], String::new());
            running = started(&mut schedule);
            assert!(running.keys().eq(&[place + 1]));
        }
    }
}
