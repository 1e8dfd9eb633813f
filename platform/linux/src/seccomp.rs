//! The system calls that would reach past the namespaces, refused on every ABI of this machine.

use nix::errno::Errno;
use nix::libc::{self, sock_filter};

/// The numbers that one ABI gives to the calls of interest.
struct Abi {
    arch: u32,
    /// Clears the bit that marks an x32 call.
    mask: u32,
    ioctl: &'static [u32],
    socket: u32,
    /// Its arguments are behind a pointer, so it may make no socket at all.
    socketcall: Option<u32>,
    keyring: [u32; 3],
}

#[cfg(target_arch = "x86_64")]
const ABIS: [Abi; 2] = [
    Abi {
        arch: 0xc000_003e,
        mask: !0x4000_0000,
        ioctl: &[16, 514],
        socket: 41,
        socketcall: None,
        keyring: [248, 249, 250],
    },
    Abi {
        arch: 0x4000_0003,
        mask: !0,
        ioctl: &[54],
        socket: 359,
        socketcall: Some(102),
        keyring: [286, 287, 288],
    },
];
#[cfg(target_arch = "aarch64")]
const ABIS: [Abi; 2] = [
    Abi {
        arch: 0xc000_00b7,
        mask: !0,
        ioctl: &[29],
        socket: 198,
        socketcall: None,
        keyring: [217, 218, 219],
    },
    Abi {
        arch: 0x4000_0028,
        mask: !0,
        ioctl: &[54],
        socket: 281,
        socketcall: None,
        keyring: [309, 310, 311],
    },
];

/// The same on every ABI. A ring makes sockets without a system call that a filter could see.
const IO_URING_SETUP: u32 = 425;
const SOCKETCALL_SOCKET: u32 = 1;

// Offsets in `seccomp_data`. The kernel reads only the low half of the arguments compared here.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENT: [u32; 2] = [16, 24];

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset)
}

fn finish(action: u32) -> sock_filter {
    statement(libc::BPF_RET, action)
}

fn fail(errno: Errno) -> Vec<sock_filter> {
    vec![finish(libc::SECCOMP_RET_ERRNO | errno as u32)]
}

/// Runs `then`, which must finish, if the loaded word is one of `values`.
fn when(values: &[u32], then: Vec<sock_filter>) -> impl Iterator<Item = sock_filter> {
    let skip = then.len() as u8;
    let tests = values.iter().zip((0..values.len() as u8).rev()).map(move |(value, left)| {
        let jf = if left == 0 { skip } else { 0 };
        sock_filter { jt: left, jf, ..statement(libc::BPF_JMP | libc::BPF_JEQ, *value) }
    });
    tests.chain(then)
}

fn refuse_argument(index: usize, values: &[u32]) -> Vec<sock_filter> {
    let mut program = vec![load(ARGUMENT[index])];
    program.extend(when(values, fail(Errno::EPERM)));
    program.push(finish(libc::SECCOMP_RET_ALLOW));
    program
}

pub(crate) fn filter() -> Vec<sock_filter> {
    let injection = [libc::TIOCSTI as u32, libc::TIOCLINUX as u32];
    let mut program = vec![load(ARCH)];
    for abi in ABIS {
        let mut calls = vec![load(NUMBER), statement(libc::BPF_ALU | libc::BPF_AND, abi.mask)];
        calls.extend(when(abi.ioctl, refuse_argument(1, &injection)));
        calls.extend(when(&[abi.socket], refuse_argument(0, &[libc::AF_VSOCK as u32])));
        if let Some(socketcall) = abi.socketcall {
            calls.extend(when(&[socketcall], refuse_argument(0, &[SOCKETCALL_SOCKET])));
        }
        calls.extend(when(&abi.keyring, fail(Errno::EPERM)));
        calls.extend(when(&[IO_URING_SETUP], fail(Errno::ENOSYS)));
        calls.push(finish(libc::SECCOMP_RET_ALLOW));
        program.extend(when(&[abi.arch], calls));
    }
    program.push(finish(libc::SECCOMP_RET_KILL_PROCESS));
    program
}

/// Puts this thread and its descendants under `filter`. It allocates nothing.
pub(crate) fn install(filter: &[sock_filter]) -> nix::Result<()> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    // Before Linux 5.16 a filter would otherwise turn on costly speculation controls.
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
    // SAFETY: the kernel only reads the program, which outlives the call.
    Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) }).map(drop)
}
