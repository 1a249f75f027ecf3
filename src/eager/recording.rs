//! What one step asked for, and how long it kept each allocation.

/// Requests past this many in one step are not recorded, and count as departures.
const MAX_REQUESTS: usize = 1 << 20;

/// Time is counted in requests, so the request at position `n` is made at time `n`.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub bytes: usize,
    /// The first time at which it is no longer live; none if it outlives the step.
    pub freed: Option<usize>,
}

#[derive(Default)]
pub(super) struct Recording {
    pub requests: Vec<Request>,
}

impl Recording {
    /// Returns the request's position, if there is room for it.
    pub fn push(&mut self, bytes: usize) -> Option<usize> {
        let position = self.requests.len();
        (position < MAX_REQUESTS).then(|| {
            self.requests.push(Request { bytes, freed: None });
            position
        })
    }

    pub fn free(&mut self, position: usize) {
        self.requests[position].freed = Some(self.requests.len());
    }

    pub fn sizes(&self) -> impl Iterator<Item = usize> + '_ {
        self.requests.iter().map(|request| request.bytes)
    }

    /// Lengthens each life to cover that in `other`, which has the same sizes, so that one plan
    /// serves both.
    pub fn cover(&mut self, other: &Self) {
        for (ours, theirs) in self.requests.iter_mut().zip(&other.requests) {
            ours.freed = ours.freed.zip(theirs.freed).map(|(a, b)| a.max(b));
        }
    }
}
