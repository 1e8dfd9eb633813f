//! The mounts of a sandbox: those made once for a view, and those that each run makes for itself.

use std::ffi::CStr;
use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc;
use rustix::fs::CWD;
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount,
};
use rustix::path::Arg;

use crate::error::{Result, Step};

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

/// Root can write these without any capability.
const PROC_COVERED: [&CStr; 7] = [
    c"/proc/sys",
    c"/proc/sysrq-trigger",
    c"/proc/irq",
    c"/proc/bus",
    c"/proc/fs",
    c"/proc/acpi",
    c"/proc/scsi",
];

/// Where the view is mounted until it becomes the root. Any folder that always exists would do.
const STAGE: &str = "/sys";

const INERT: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);
const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID;

/// What is mounted on top of a view, besides `/proc`, `/sys` and `/dev`.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Trees and sockets of the host, bound read-only at their own paths.
    pub binds: Vec<PathBuf>,
}

impl Layout {
    /// Every path in the view that has something mounted on it.
    pub fn mount_points(&self) -> impl Iterator<Item = &Path> {
        ["/proc", "/sys", "/dev"].map(Path::new).into_iter().chain(self.binds.iter().map(|p| &**p))
    }
}

/// A detached copy of the mounts at `path`, with `attributes` set throughout.
fn copy_tree(path: impl Arg, attributes: u64) -> std::io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let tree = rustix::mount::open_tree(CWD, path, flags)?;
    let set = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (fd, at) = (tree.as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    // SAFETY: the path and the structure are valid for the call, which keeps neither.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), at, &set, size_of_val(&set))
    })?;
    Ok(tree)
}

/// A detached mount of `path`, through which nothing of it can be changed. A device still works.
pub(crate) fn copy_read_only(path: impl Arg) -> std::io::Result<OwnedFd> {
    copy_tree(path, READ_ONLY)
}

pub(crate) fn attach(tree: impl AsFd, at: impl Arg) -> rustix::io::Result<()> {
    rustix::mount::move_mount(tree, c"", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
}

/// Makes a FUSE mount the root of this mount namespace, with `layout` on top. `serve` is given the
/// FUSE device as soon as it is mounted, since the later steps look names up through it.
pub(crate) fn build(layout: &Layout, serve: impl FnOnce(OwnedFd) -> Result<()>) -> Result<()> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    rustix::mount::mount_change("/", private).step("make mounts private")?;

    // A new procfs can be mounted only where one is fully visible. Each run covers this one.
    let mut trees = vec![(PathBuf::from("proc"), copy_tree("/proc", 0).step("copy /proc")?)];
    let devices = DEVICES.map(|name| Path::new("/dev").join(name));
    for path in devices.iter().chain(&layout.binds).map(|p| &**p).chain([Path::new("/sys")]) {
        let tree = copy_read_only(path).step(format!("bind {path:?}"))?;
        trees.push((path.components().skip(1).collect(), tree));
    }

    let device = File::options().read(true).write(true).open("/dev/fuse").step("open /dev/fuse")?;
    let (fd, uid, gid) = (device.as_raw_fd(), nix::unistd::geteuid(), nix::unistd::getegid());
    let options = format!("fd={fd},rootmode=40000,user_id={uid},group_id={gid}");
    (options.into_with_c_str(|options| mount("vfsbox", STAGE, "fuse.vfsbox", INERT, options)))
        .step("mount the view")?;
    serve(device.into())?;

    // The kernel knows the root's owner and mode only once it has asked.
    fs::metadata(STAGE).and_then(|_| std::env::set_current_dir(STAGE)).step("enter the view")?;
    make_dev().step("make /dev")?;
    for (path, tree) in trees {
        attach(tree, &path).step(format!("mount {:?}", Path::new("/").join(&path)))?;
    }
    rustix::process::pivot_root(".", ".").step("make the view the root")?;
    rustix::mount::unmount(".", UnmountFlags::DETACH).step("detach the host's root")?;
    std::env::set_current_dir("/").step("enter the view")
}

/// Makes the working directory a mount of the view that can be unmounted, which a root cannot. It
/// is in a new mount namespace, so that no sandbox has it.
pub(crate) fn hold_view() -> std::io::Result<()> {
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS)?;
    rustix::mount::mount_bind("/", "/dev/shm")?;
    std::env::set_current_dir("/dev/shm")
}

fn make_dev() -> std::io::Result<()> {
    mount("tmpfs", "dev", "tmpfs", INERT, c"mode=755")?;
    let dev = Path::new("dev");
    for name in DEVICES.iter().chain(&["console"]) {
        File::create(dev.join(name))?;
    }
    for (name, target) in DEVICE_LINKS {
        symlink(target, dev.join(name))?;
    }
    fs::create_dir("dev/shm")?;
    fs::create_dir("dev/pts")?;
    Ok(rustix::mount::mount_remount("dev", INERT | MountFlags::BIND | MountFlags::RDONLY, "")?)
}

/// Mounts what a run shares with no other. It allocates nothing.
pub(crate) fn make_own(is_root: bool) -> Result<()> {
    let no_exec = MountFlags::NOSUID | MountFlags::NOEXEC;
    mount(c"proc", c"/proc", c"proc", INERT | no_exec, None).step("mount /proc")?;
    mount(c"tmpfs", c"/dev/shm", c"tmpfs", INERT, c"mode=1777").step("mount /dev/shm")?;
    mount(c"devpts", c"/dev/pts", c"devpts", no_exec, c"ptmxmode=0666,mode=620")
        .step("mount /dev/pts")?;
    // Only for root, since any cover keeps a nested sandbox from mounting a /proc of its own.
    for path in PROC_COVERED.into_iter().filter(|_| is_root) {
        match copy_read_only(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            copy => copy.and_then(|copy| Ok(attach(copy, path)?)).step("cover /proc/sys")?,
        }
    }
    Ok(())
}
