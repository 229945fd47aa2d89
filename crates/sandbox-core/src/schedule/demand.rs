//! Which sizes of container are worth keeping warm, going by the last requests. No I/O.
//!
//! A size *recurs* if at least two of those requests were for it. Any other is *odd*. Beside sizes
//! that recur, only the latest odd one is kept, in case it is the first of many. Places are shared
//! out by the last few requests alone, so that the pool turns quickly when the work changes.

use std::collections::VecDeque;

use crate::Limits;

#[derive(Debug, Clone, Copy)]
struct Size {
    limits: Limits,
    /// How many of the requests that are remembered were for it.
    in_all: usize,
    /// How many of the last few were.
    lately: usize,
}

#[derive(Debug)]
pub(super) struct Demand {
    requests: VecDeque<Limits>,
    few: usize,
    remembered: usize,
    /// The one that was last asked for is last.
    sizes: Vec<Size>,
}

fn count_of(size: &Limits, held: &[Limits]) -> usize {
    held.iter().filter(|other| other.same_container(size)).count()
}

impl Demand {
    /// It remembers the last `few` requests, and `more` before those.
    pub(super) fn new(few: usize, more: usize) -> Self {
        Self { requests: VecDeque::new(), few, remembered: few + more, sizes: Vec::new() }
    }

    pub(super) fn note(&mut self, limits: Limits) {
        let Size { in_all, lately, .. } = self.size(&limits);
        self.sizes.retain(|size| !size.limits.same_container(&limits));
        self.sizes.push(Size { limits, in_all: in_all + 1, lately: lately + 1 });
        self.requests.push_front(limits);
        let is_at = |place: usize, size: &Size| {
            usize::from(self.requests.get(place).is_some_and(|r| r.same_container(&size.limits)))
        };
        self.sizes.retain_mut(|size| {
            size.lately -= is_at(self.few, size);
            size.in_all -= is_at(self.remembered, size);
            size.in_all > 0
        });
        self.requests.truncate(self.remembered);
    }

    fn size(&self, limits: &Limits) -> Size {
        let found = self.sizes.iter().find(|size| size.limits.same_container(limits));
        found.copied().unwrap_or(Size { limits: *limits, in_all: 0, lately: 0 })
    }

    fn is_odd_among_regulars(&self, size: &Size) -> bool {
        size.in_all == 1 && self.sizes.iter().any(|other| other.in_all > 1)
    }

    pub(super) fn wants(&self, limits: &Limits) -> bool {
        let size = self.size(limits);
        if !self.is_odd_among_regulars(&size) {
            return size.in_all > 0;
        }
        let latest_odd = self.sizes.iter().rfind(|size| size.in_all == 1);
        latest_odd.is_some_and(|size| size.limits.same_container(limits))
    }

    /// Which container of a full pool should give way to the latest size, if any. The margins are
    /// wide, since otherwise each container would be removed just before it was needed.
    pub(super) fn gives_way(&self, held: &[Limits]) -> Option<usize> {
        let latest = self.sizes.last()?;
        let own = count_of(&latest.limits, held);
        let best_supplied = (0..held.len()).max_by_key(|&at| count_of(&held[at], held))?;
        let theirs = count_of(&held[best_supplied], held);
        if theirs > 1 {
            let their_demand = self.size(&held[best_supplied]).lately;
            let is_unfair =
                latest.in_all > 1 && latest.lately * theirs > 2 * their_demand * (own + 1);
            return (own == 0 || is_unfair).then_some(best_supplied);
        }
        let sizes = held.iter().map(|limits| self.size(limits)).enumerate();
        let (at, least) = sizes.min_by_key(|(_, size)| (size.in_all > 1, size.lately))?;
        (own == 0 && (least.in_all <= 1 || latest.lately > least.lately + 1)).then_some(at)
    }

    /// The size to start next: one that has no container, or else the one that has the fewest for
    /// its number of requests.
    pub(super) fn most_needed(&self, held: &[Limits]) -> Option<Limits> {
        let need = |size: &&Size| match count_of(&size.limits, held) {
            0 => (true, size.lately * 1000, size.in_all),
            _ if self.is_odd_among_regulars(size) => (false, 0, 0),
            supplied => (false, size.lately * 1000 / (supplied + 1), size.in_all),
        };
        let wanted = self.sizes.iter().filter(|size| self.wants(&size.limits));
        wanted.max_by_key(need).map(|size| size.limits)
    }
}
