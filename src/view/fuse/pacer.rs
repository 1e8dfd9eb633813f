//! Which of fuser's threads reads the next request, and when.
//!
//! Most of a round trip is waking a CPU. So after an answer a thread polls for a moment, and the
//! others stay out of the kernel's queue, where each request would wake one of them. One thread
//! reads at a time, which also starts requests in the order they were made.
//!
//! The caller needs waking too, unless it is answered from its own CPU and no other is idle. So
//! while requests come thick and fast, a machine with very few CPUs gets a thread seated on each.

use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::view::Thread;

/// How long a thread polls after the last request.
const POLL: Duration = Duration::from_micros(150);
/// How often the standby looks, and so how long a request waits behind a slow one.
const TICK: Duration = Duration::from_millis(1);
/// With this many requests in a tick, seats are taken.
const RUSH: u64 = 24;
/// More seats than this would burn more CPUs than they are worth.
const MAX_SEATS: usize = 2;
/// A yield that takes this long has let the caller run, so the caller is on this CPU.
const SWITCH: Duration = Duration::from_micros(2);
/// How long a lone caller's request is left to the thread on its own CPU.
const COURTESY: Duration = Duration::from_micros(50);
/// How long polling stops once it has kept a request waiting for a CPU. A sleeper gets one sooner.
const BACK_OFF: Duration = Duration::from_millis(100);

thread_local! {
    static IS_READER: Cell<bool> = const { Cell::new(false) };
    static SEAT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// What there is to poll, and where.
#[derive(Debug)]
pub struct Device {
    pub fd: OwnedFd,
    /// The CPUs that this process may use.
    pub cpus: Vec<usize>,
    /// Keeps the calling thread to some of them.
    pub confine: fn(&[usize]),
}

#[derive(Debug)]
pub struct Pacer {
    /// Without one, fuser's threads are left to themselves.
    device: Option<Device>,
    /// Some thread is in, or on its way to, fuser's read of the device.
    reading: AtomicBool,
    polling: AtomicUsize,
    started: AtomicU64,
    /// The latest caller, and the count of requests when it took over from another.
    caller: (AtomicU32, AtomicU64),
    seats: Vec<AtomicBool>,
    rush: AtomicBool,
    born: Instant,
    /// In milliseconds since `born`.
    backing_off_until: AtomicU64,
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
        poll(&mut [PollFd::new(&self.fd, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
    }
}

impl Pacer {
    pub fn new(device: Option<Device>) -> Self {
        let cpus = device.as_ref().map(|device| device.cpus.len());
        let seats = cpus.filter(|cpus| (2..=MAX_SEATS).contains(cpus)).unwrap_or(0);
        Self {
            device,
            reading: false.into(),
            polling: 0.into(),
            started: 0.into(),
            caller: Default::default(),
            seats: (0..seats).map(|_| false.into()).collect(),
            rush: false.into(),
            born: Instant::now(),
            backing_off_until: 0.into(),
            standby: Mutex::default(),
            dozing: false.into(),
            called: Mutex::default(),
            call: Condvar::new(),
        }
    }

    /// Starts on a request that `caller` waits for, or that nobody does.
    pub fn turn(&self, caller: Option<Thread>) -> Turn<'_> {
        let count = self.started.fetch_add(1, SeqCst);
        if IS_READER.take() {
            self.reading.store(false, SeqCst);
        }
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

    fn is_attended(&self) -> bool {
        self.reading.load(SeqCst) || self.polling.load(SeqCst) > 0
    }

    fn is_backing_off(&self) -> bool {
        (self.born.elapsed().as_millis() as u64) < self.backing_off_until.load(SeqCst)
    }

    fn free_seats(&self) -> impl Iterator<Item = usize> {
        (0..self.seats.len()).filter(|seat| !self.seats[*seat].load(SeqCst))
    }

    fn take_seat(&self, device: &Device) {
        if SEAT.get().is_none() && self.rush.load(SeqCst) {
            SEAT.set(self.free_seats().find(|seat| !self.seats[*seat].swap(true, SeqCst)));
            SEAT.get().inspect(|seat| (device.confine)(&[device.cpus[*seat]]));
        }
    }

    fn leave_seat(&self, device: &Device) {
        if let Some(seat) = SEAT.take() {
            (device.confine)(&device.cpus);
            self.seats[seat].store(false, SeqCst);
        }
    }

    /// Whether each CPU has its thread, and one caller has had the view to itself for a while.
    fn is_courteous(&self) -> bool {
        let alone = self.started.load(SeqCst).saturating_sub(self.caller.1.load(SeqCst)) > RUSH;
        alone && SEAT.get().is_some() && self.free_seats().next().is_none()
    }

    /// Returns true as the reader of a request that has come, or false if none came in time.
    fn poll(&self, device: &Device) -> bool {
        let (mut since, mut count) = (Instant::now(), self.started.load(SeqCst));
        let (mut is_local, mut first_seen) = (true, None);
        loop {
            let (now, courteous) = (Instant::now(), self.is_courteous());
            if std::mem::replace(&mut count, self.started.load(SeqCst)) != count {
                first_seen = None;
                SEAT.get().inspect(|_| since = now);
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
            is_local = yielded.elapsed() > SWITCH;
            // This CPU may share a core with the one that is working.
            while courteous && !is_local && yielded.elapsed() < COURTESY / 5 {
                std::hint::spin_loop();
            }
        }
    }

    /// Returns true as the reader, or false if another thread will be.
    fn await_request(&self, device: &Device) -> bool {
        let backing_off = self.is_backing_off();
        if !backing_off {
            self.take_seat(device);
            let is_spare = SEAT.get().is_none() && !self.seats.is_empty() && self.is_attended();
            self.polling.fetch_add(1, SeqCst);
            let is_reader = !is_spare && self.poll(device);
            self.polling.fetch_sub(1, SeqCst);
            if is_reader {
                return true;
            }
        }
        self.leave_seat(device);
        (backing_off || self.polling.load(SeqCst) == 0) && self.become_reader()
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
                let until = self.born.elapsed() + BACK_OFF;
                self.backing_off_until.store(until.as_millis() as u64, SeqCst);
            }
            let rush = served >= RUSH && !self.is_backing_off();
            self.rush.store(rush, SeqCst);
            // Without seats, a queue is what calls for another thread.
            let outrun = served == 0 || waiting && (self.seats.is_empty() || !rush);
            if std::mem::take(&mut *called)
                || starved
                || rush && self.free_seats().next().is_some()
                || outrun && !self.is_attended()
            {
                return;
            }
            if served == 0 && self.reading.load(SeqCst) {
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
        while let Some(device) =
            self.0.device.as_ref().filter(|device| !self.0.await_request(device))
        {
            self.0.stand_by(device);
        }
    }
}
