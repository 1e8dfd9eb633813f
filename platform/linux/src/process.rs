//! Making and shaping processes.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::mem::MaybeUninit;
use std::os::fd::RawFd;

use nix::errno::Errno;
use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::error::{Result, Step};

/// Keeps this thread, and the processes it makes, on its present CPU until dropped. Each child of a
/// launch would otherwise be sent to an idle one, and waking that takes longer than its work.
pub(crate) struct Stay(Option<CpuSet>);

impl Stay {
    pub fn here() -> Self {
        let mut here = CpuSet::new();
        let cpu = Some(rustix::thread::sched_getcpu()).filter(|cpu| *cpu < CpuSet::MAX_CPU);
        cpu.inspect(|cpu| here.set(*cpu));
        Self(sched_getaffinity(None).ok().filter(|_| sched_setaffinity(None, &here).is_ok()))
    }

    /// Gives the calling thread the CPUs that the launcher had.
    pub fn end(&self) {
        let _ = self.0.as_ref().map(|before| sched_setaffinity(None, before));
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        self.end();
    }
}

/// Runs `child` in a new process that borrows this one's memory, and returns once that process has
/// called `execve` or exited. No page table is copied.
///
/// # Safety
///
/// `child` must be async-signal-safe and fit in `stack`, and signals must be blocked.
pub(crate) unsafe fn vfork<F: FnMut() -> c_int>(
    stack: &mut [MaybeUninit<u8>], mut child: F,
) -> nix::Result<Pid> {
    extern "C" fn start<F: FnMut() -> c_int>(child: *mut c_void) -> c_int {
        // SAFETY: this is the closure below, whose owner is suspended until we are done.
        unsafe { (*child.cast::<F>())() }
    }
    let top = stack.as_mut_ptr_range().end.map_addr(|address| address & !15);
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the stack is aligned and ours, and the caller vouches for `child`.
    let pid = unsafe { libc::clone(start::<F>, top.cast(), flags, (&raw mut child).cast()) };
    Errno::result(pid).map(Pid::from_raw)
}

/// `fork` with the flags of `clone`: gives the child's pid, and `None` in the child.
///
/// # Safety
///
/// The child must be async-signal-safe, and must not return from the caller.
pub(crate) unsafe fn fork_with(flags: c_int) -> nix::Result<Option<Pid>> {
    // SAFETY: with no stack given, the child goes on in a copy of this one.
    let pid = unsafe { libc::syscall(libc::SYS_clone, flags | libc::SIGCHLD, 0, 0, 0, 0) };
    Errno::result(pid).map(|pid| (pid != 0).then(|| Pid::from_raw(pid as i32)))
}

/// Closes every descriptor from `first` on, but `keep`.
///
/// # Safety
///
/// Nothing may use or drop those descriptors afterwards.
pub(crate) unsafe fn close_from(first: RawFd, keep: Option<RawFd>) -> nix::Result<()> {
    // SAFETY: the caller gives these descriptors up.
    let close = |first: RawFd, last: c_uint| unsafe {
        Errno::result(libc::syscall(libc::SYS_close_range, first, last, 0)).map(drop)
    };
    if let Some(keep) = keep.filter(|keep| *keep > first) {
        close(first, keep as c_uint - 1)?;
    }
    close(keep.map_or(first, |keep| first.max(keep + 1)), c_uint::MAX)
}

/// Exits at once, running no destructor and no handler of the process this one was copied from.
pub(crate) fn exit(status: c_int) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Cuts a newly started server loose from its first caller: its terminal, working directory,
/// descriptors above 2, signal settings and soft limits. Call it before opening anything.
pub fn become_daemon(name: &CStr) -> Result<()> {
    // SAFETY: nothing in this process owns a descriptor above 2 yet.
    unsafe { close_from(3, None) }.step("close inherited descriptors")?;
    nix::unistd::setsid().step("leave the caller's session")?;
    nix::unistd::chdir("/").step("leave the working directory")?;
    nix::sys::prctl::set_name(name).step("name the server")?;
    for limit in [Resource::RLIMIT_NOFILE, Resource::RLIMIT_FSIZE, Resource::RLIMIT_CPU] {
        getrlimit(limit).and_then(|(_, hard)| setrlimit(limit, hard, hard)).step("raise limits")?;
    }
    let (ignore, default) = (SigHandler::SigIgn, SigHandler::SigDfl);
    for (number, action) in
        [(Signal::SIGXFSZ, ignore), (Signal::SIGCHLD, default), (Signal::SIGTERM, default)]
    {
        // SAFETY: no handler is installed.
        unsafe { signal(number, action) }.step("reset signals")?;
    }
    SigSet::empty().thread_set_mask().step("unblock signals")
}

/// Says whether waking the calling thread leaves a busy CPU to its task. Its share of the CPU stays
/// the same. A thread that the user gave an idle or real-time policy keeps that.
pub fn set_patient(patient: bool) {
    let policy = if patient { libc::SCHED_BATCH } else { libc::SCHED_OTHER };
    // SAFETY: all zeros is a valid `sched_param`, and the calls only read it.
    unsafe {
        if matches!(libc::sched_getscheduler(0), libc::SCHED_BATCH | libc::SCHED_OTHER) {
            libc::sched_setscheduler(0, policy, &std::mem::zeroed());
        }
    }
}
