//! Which of fuser's threads reads the next request, and when.
//!
//! Most of a round trip is waking the server. So after an answer a thread polls for a moment, and
//! the others stay out of the kernel's queue, where each request would wake one of them. One thread
//! reads at a time, which also starts requests in the order they were made.

use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// How long a thread polls after its last request.
const POLL: Duration = Duration::from_micros(100);
/// How long requests may wait behind a slow one before another thread steps in.
const STALL: Duration = Duration::from_millis(1);

thread_local!(static IS_READER: Cell<bool> = const { Cell::new(false) });

#[derive(Debug)]
pub struct Pacer {
    /// Without one there is nothing to poll, and every thread just reads.
    device: Option<OwnedFd>,
    /// Some thread is in, or on its way to, fuser's read of the device.
    reading: AtomicBool,
    polling: AtomicUsize,
    started: AtomicU64,
    /// Held by the spare thread that is next in line.
    standby: Mutex<()>,
    /// The standby has stopped looking, since nothing is happening.
    dozing: AtomicBool,
    called: Mutex<bool>,
    call: Condvar,
}

/// The serving of one request. Dropping it returns when this thread is to read another.
pub struct Turn<'a>(&'a Pacer);

impl Pacer {
    pub fn new(device: Option<OwnedFd>) -> Self {
        Self {
            device,
            reading: false.into(),
            polling: 0.into(),
            started: 0.into(),
            standby: Mutex::default(),
            dozing: false.into(),
            called: Mutex::default(),
            call: Condvar::new(),
        }
    }

    pub fn turn(&self) -> Turn<'_> {
        self.started.fetch_add(1, SeqCst);
        if IS_READER.take() {
            self.reading.store(false, SeqCst);
        }
        if self.dozing.load(SeqCst) && self.dozing.swap(false, SeqCst) {
            let _called = self.called.lock();
            self.call.notify_one();
        }
        Turn(self)
    }

    fn has_request(&self) -> bool {
        let Some(device) = &self.device else { return true };
        poll(&mut [PollFd::new(device, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
    }

    fn become_reader(&self) -> bool {
        IS_READER.set(!self.reading.swap(true, SeqCst));
        IS_READER.get()
    }

    fn is_attended(&self) -> bool {
        self.reading.load(SeqCst) || self.polling.load(SeqCst) > 0
    }

    /// Returns true as the reader, or false if another thread is.
    fn poll(&self) -> bool {
        let since = Instant::now();
        self.polling.fetch_add(1, SeqCst);
        let is_reader = loop {
            if self.has_request() && self.become_reader() {
                break true;
            }
            if since.elapsed() > POLL {
                break false;
            }
            std::thread::yield_now();
        };
        let is_last = self.polling.fetch_sub(1, SeqCst) == 1;
        is_reader || is_last && self.become_reader()
    }

    /// Returns when this thread is needed.
    fn stand_by(&self) {
        let _standby = self.standby.lock();
        let mut called = self.called.lock();
        loop {
            let before = self.started.load(SeqCst);
            if !*called {
                self.call.wait_for(&mut called, STALL);
            }
            let stalled = self.started.load(SeqCst) == before;
            if std::mem::take(&mut *called)
                || !self.is_attended() && (stalled || self.has_request())
            {
                return;
            }
            if stalled {
                self.dozing.store(true, SeqCst);
                if self.started.load(SeqCst) == before {
                    self.call.wait(&mut called);
                }
            }
        }
    }
}

impl Turn<'_> {
    /// This request will take long, so another thread should see to the next.
    pub fn will_be_slow(&self) {
        if !self.0.is_attended() {
            *self.0.called.lock() = true;
            self.0.call.notify_one();
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        while self.0.device.is_some() && !self.0.poll() {
            self.0.stand_by();
        }
    }
}
