//! Which of fuser's threads reads the next request, and when.
//!
//! Most of a round trip is waking a CPU. So after an answer a thread polls for a moment, and the
//! others stay out of the kernel's queue, where each request would wake one of them. One thread
//! reads at a time, which also starts requests in the order they were made.
//!
//! The caller needs waking too, unless it is answered from its own CPU and no other is idle. So
//! while requests come thick and fast, a machine with very few CPUs gets a thread seated on each.
//!
//! When other work crowds the CPUs, polling only takes time from it. Then the seated threads sleep.
//! A request wakes them all, and the one on the caller's CPU runs as soon as the caller blocks.

use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::seats::{Manner, Seats};
use crate::view::Thread;

/// How long a thread polls after the last request.
const POLL: Duration = Duration::from_micros(150);
/// How often the standby looks, and so how long a request waits behind a slow one.
const TICK: Duration = Duration::from_millis(1);
/// With this many requests in a tick, seats are taken.
const RUSH: u64 = 24;
/// A yield that takes this long has let the caller run, so the caller is on this CPU.
const SWITCH: Duration = Duration::from_micros(2);
/// How long a lone caller's request is left to the thread on its own CPU.
const COURTESY: Duration = Duration::from_micros(50);
/// A yield that takes this long has met other work that wants the whole CPU.
const HOG: Duration = Duration::from_millis(1);
/// How long the CPUs count as crowded once other work has kept a polling thread waiting.
const CROWDED: Duration = Duration::from_millis(300);

thread_local! {
    static IS_READER: Cell<bool> = const { Cell::new(false) };
}

/// What there is to poll, and where.
#[derive(Debug)]
pub struct Device {
    pub fd: OwnedFd,
    pub seats: Seats,
}

#[derive(Debug)]
pub struct Pacer {
    /// Without one, fuser's threads are left to themselves.
    device: Option<Device>,
    /// Some thread is in, or on its way to, fuser's read of the device.
    reading: AtomicBool,
    polling: AtomicUsize,
    /// Threads that sleep in their seats.
    napping: AtomicUsize,
    started: AtomicU64,
    /// The latest caller, and the count of requests when it took over from another.
    caller: (AtomicU32, AtomicU64),
    rush: AtomicBool,
    born: Instant,
    /// In milliseconds since `born`.
    crowded_until: AtomicU64,
    /// Held by the spare thread that is next in line.
    standby: Mutex<()>,
    /// The standby has stopped looking, since nothing is happening.
    dozing: AtomicBool,
    called: Mutex<bool>,
    call: Condvar,
}

/// The serving of one request. Dropping it returns when this thread is to read another.
pub struct Turn<'a>(&'a Pacer);

impl Device {
    fn has_request(&self) -> bool {
        self.gets_request(Duration::ZERO)
    }

    fn gets_request(&self, within: Duration) -> bool {
        let within = Timespec::try_from(within).unwrap_or_default();
        poll(&mut [PollFd::new(&self.fd, PollFlags::IN)], Some(&within)) != Ok(0)
    }
}

impl Pacer {
    pub fn new(device: Option<Device>) -> Self {
        Self {
            device,
            reading: false.into(),
            polling: 0.into(),
            napping: 0.into(),
            started: 0.into(),
            caller: Default::default(),
            rush: false.into(),
            born: Instant::now(),
            crowded_until: 0.into(),
            standby: Mutex::default(),
            dozing: false.into(),
            called: Mutex::default(),
            call: Condvar::new(),
        }
    }

    /// Starts on a request that `caller` waits for, or that nobody does.
    pub fn turn(&self, caller: Option<Thread>) -> Turn<'_> {
        let count = self.started.fetch_add(1, SeqCst);
        self.cease_reading();
        if caller.is_some_and(|caller| self.caller.0.swap(caller, SeqCst) != caller) {
            self.caller.1.store(count, SeqCst);
        }
        if self.dozing.load(SeqCst) && self.dozing.swap(false, SeqCst) {
            let _called = self.called.lock();
            self.call.notify_one();
        }
        Turn(self)
    }

    fn become_reader(&self) -> bool {
        IS_READER.set(!self.reading.swap(true, SeqCst));
        IS_READER.get()
    }

    fn cease_reading(&self) {
        if IS_READER.take() {
            self.reading.store(false, SeqCst);
        }
    }

    /// Whether a request would wake a thread.
    fn has_sleeper(&self) -> bool {
        self.reading.load(SeqCst) || self.napping.load(SeqCst) > 0
    }

    fn is_attended(&self) -> bool {
        self.has_sleeper() || self.polling.load(SeqCst) > 0
    }

    fn note_crowd(&self) {
        self.crowded_until.store((self.born.elapsed() + CROWDED).as_millis() as u64, SeqCst);
    }

    /// For how much longer the CPUs count as crowded.
    fn crowd(&self) -> Option<Duration> {
        Duration::from_millis(self.crowded_until.load(SeqCst)).checked_sub(self.born.elapsed())
    }

    /// Whether each CPU has its thread, and one caller has had the view to itself for a while.
    fn is_courteous(&self, seats: &Seats) -> bool {
        let alone = self.started.load(SeqCst).saturating_sub(self.caller.1.load(SeqCst)) > RUSH;
        alone && seats.is_seated() && !seats.any_free()
    }

    /// Returns true as the reader of a request that has come, or false if none came in time.
    fn poll(&self, device: &Device) -> bool {
        let (mut since, mut count) = (Instant::now(), self.started.load(SeqCst));
        let (mut is_local, mut first_seen) = (true, None);
        loop {
            let (now, courteous) = (Instant::now(), self.is_courteous(&device.seats));
            if std::mem::replace(&mut count, self.started.load(SeqCst)) != count {
                first_seen = None;
                device.seats.is_seated().then(|| since = now);
            }
            if device.has_request()
                && (is_local || !courteous || now - *first_seen.get_or_insert(now) > COURTESY)
                && self.become_reader()
            {
                return true;
            }
            if now - since > POLL {
                return false;
            }
            let yielded = Instant::now();
            std::thread::yield_now();
            if yielded.elapsed() > HOG && !device.seats.is_seated() {
                self.note_crowd();
                return false;
            }
            is_local = yielded.elapsed() > SWITCH;
            // This CPU may share a core with the one that is working.
            while courteous && !is_local && yielded.elapsed() < COURTESY / 5 {
                std::hint::spin_loop();
            }
        }
    }

    /// Returns true as the reader of a request that has come, or false once the crowd has gone.
    fn nap(&self, device: &Device) -> bool {
        while self.crowd().is_some_and(|left| device.gets_request(left)) {
            if !self.become_reader() {
                std::thread::yield_now();
            } else if device.has_request() {
                return true;
            }
            // A reader with nothing to read would hold the next request to this CPU.
            self.cease_reading();
        }
        false
    }

    /// Returns true as the reader, or false if another thread will be.
    fn await_request(&self, device: &Device) -> bool {
        let seats = &device.seats;
        // On a single CPU, the caller is the crowd.
        let may_poll = || seats.cpus() > 1 && self.crowd().is_none();
        if may_poll() {
            let is_seated = self.rush.load(SeqCst) && seats.take(Manner::Eager);
            if !is_seated {
                seats.leave();
            }
            let is_spare = !is_seated && seats.exist() && self.is_attended();
            if !is_spare && counted(&self.polling, || self.poll(device)) {
                return true;
            }
        }
        if !may_poll() && seats.take(Manner::Patient) && counted(&self.napping, || self.nap(device))
        {
            return true;
        }
        seats.leave();
        let is_polled = may_poll() && self.polling.load(SeqCst) > 0;
        !is_polled && !self.has_sleeper() && self.become_reader()
    }

    /// Returns when this thread is needed.
    fn stand_by(&self, device: &Device) {
        let _standby = self.standby.lock();
        let mut called = self.called.lock();
        loop {
            let before = self.started.load(SeqCst);
            if !*called {
                self.call.wait_for(&mut called, TICK);
            }
            let (served, waiting) = (self.started.load(SeqCst) - before, device.has_request());
            let starved = served <= 2 && waiting && self.polling.load(SeqCst) > 0;
            if starved {
                self.note_crowd();
            }
            let crowded = self.crowd().is_some();
            let rush = served >= RUSH && !crowded;
            self.rush.store(rush, SeqCst);
            // Without seats, a queue is what calls for another thread.
            let outrun = served == 0 || waiting && (!device.seats.exist() || !rush);
            if std::mem::take(&mut *called)
                || starved
                || (rush || crowded && served > 0) && device.seats.any_free()
                || outrun && !self.is_attended()
            {
                return;
            }
            if served == 0 && self.has_sleeper() {
                self.dozing.store(true, SeqCst);
                if self.started.load(SeqCst) == before {
                    self.call.wait(&mut called);
                }
            }
        }
    }
}

/// Counts this thread among `threads` while it waits.
fn counted(threads: &AtomicUsize, wait: impl FnOnce() -> bool) -> bool {
    threads.fetch_add(1, SeqCst);
    let outcome = wait();
    threads.fetch_sub(1, SeqCst);
    outcome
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
        while let Some(device) =
            self.0.device.as_ref().filter(|device| !self.0.await_request(device))
        {
            self.0.stand_by(device);
        }
    }
}
