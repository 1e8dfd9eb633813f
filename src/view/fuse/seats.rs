//! A server thread kept on each CPU, so that a caller is answered without waking another.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// More seats than this would disturb more CPUs than they are worth.
const MAX_SEATS: usize = 2;

thread_local! {
    static SEAT: Cell<Option<(usize, Manner)>> = const { Cell::new(None) };
}

/// What a thread does when it is woken on a busy CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    /// It may take the CPU at once.
    Eager,
    /// It waits until the CPU's task blocks, as a caller is about to, or has had its share.
    Patient,
}

#[derive(Debug)]
pub struct Seats {
    cpus: Vec<usize>,
    taken: Vec<AtomicBool>,
    place: fn(&[usize], Manner),
}

impl Seats {
    /// Seats on `cpus`, if they are few. `place` keeps the calling thread to some of them.
    pub fn new(cpus: Vec<usize>, place: fn(&[usize], Manner)) -> Self {
        let seats = if (2..=MAX_SEATS).contains(&cpus.len()) { cpus.len() } else { 0 };
        Self { cpus, taken: (0..seats).map(|_| false.into()).collect(), place }
    }

    pub fn cpus(&self) -> usize {
        self.cpus.len()
    }

    pub fn exist(&self) -> bool {
        !self.taken.is_empty()
    }

    pub fn any_free(&self) -> bool {
        self.taken.iter().any(|taken| !taken.load(SeqCst))
    }

    /// Whether the calling thread has one.
    pub fn is_seated(&self) -> bool {
        SEAT.get().is_some()
    }

    /// Keeps this thread's seat or takes a free one. Returns false if there is none.
    pub fn take(&self, manner: Manner) -> bool {
        let free = || self.taken.iter().position(|t| !t.load(SeqCst) && !t.swap(true, SeqCst));
        let Some(seat) = SEAT.get().map(|(seat, _)| seat).or_else(free) else { return false };
        if SEAT.replace(Some((seat, manner))) != Some((seat, manner)) {
            (self.place)(&[self.cpus[seat]], manner);
        }
        true
    }

    pub fn leave(&self) {
        if let Some((seat, _)) = SEAT.take() {
            (self.place)(&self.cpus, Manner::Eager);
            self.taken[seat].store(false, SeqCst);
        }
    }
}
