//! There is no way out beside the view. Every target here is the test's own.

use std::fs::{self, File};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::support::SECRET;
use crate::harness::{Run, Scratch, Shell, VFSBOX, scale};

#[test]
fn the_command_has_no_capabilities_and_can_gain_none() {
    let fields =
        "grep -E '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2";
    let none = "0000000000000000\n".repeat(4);
    Scratch::new().inside(&[], fields).prints(&format!("{none}1\n2\n"));
}

#[test]
fn no_descriptor_above_two_is_inherited() {
    let s = Scratch::new();
    s.write("~/diary", SECRET);
    // The fourth is the listing's own.
    for _cold_then_warm in 0..2 {
        s.outside("$VFSBOX run ls /proc/self/fd 3< ~/diary 7< ~ 200< /").prints("0\n1\n2\n3\n");
    }
}

#[test]
fn a_folder_as_a_stream_stops_the_launch() {
    let s = Scratch::new();
    for redirection in ["0< ~", "1< ~"] {
        s.outside(&format!("$VFSBOX run touch ran {redirection}")).code(125);
    }
    assert!(!s.exists("ran"));
}

#[test]
fn a_disk_as_a_stream_stops_the_launch() {
    let s = Scratch::new();
    // By name only, which takes no right to the disk.
    let program = "
import os, pathlib, sys
disk = next(path for path in pathlib.Path('/dev').iterdir() if path.is_block_device())
os.dup2(os.open(disk, os.O_PATH), 0)
os.execv(sys.argv[1], sys.argv[1:])";
    s.write("program.py", program);
    let ran = s.outside("python3 program.py $VFSBOX run touch ran");
    assert!(ran.stderr.contains("pass a disk") && !s.exists("ran"), "{ran}");
}

#[test]
fn a_stream_gives_no_more_than_it_was_opened_for() {
    let s = Scratch::new();
    s.write("~/input", "text\n");
    for attempt in ["echo x > /proc/self/fd/0", "echo x >> /dev/stdin", "chmod 777 /dev/stdin"] {
        s.outside(&format!("$VFSBOX run sh -c '{attempt}' < ~/input"));
        s.outside("cat ~/input; find ~/input -perm 777").prints("text\n");
    }
    s.write("~/log", SECRET);
    let ran =
        s.outside("$VFSBOX run sh -c 'exec 3< /proc/self/fd/1; timeout 1 cat <&3 >&2' >> ~/log");
    assert!(!ran.stderr.contains(SECRET), "{ran}");
}

#[test]
fn pid_one_shows_neither_its_descriptors_nor_its_environment() {
    let s = Scratch::new().env("MY_API_TOKEN", SECRET);
    let mut shell = s.shell(&[]);
    for attempt in
        ["cat /proc/1/environ", "cat /proc/1/fd/0", "ls /proc/1/root/", "cat /proc/1/mem"]
    {
        shell.run(attempt).fails();
    }
    shell.run("grep -ls hunter2 /proc/*/environ").fails();
}

#[test]
fn other_processes_and_their_shared_memory_are_out_of_reach() {
    let s = Scratch::new();
    let host = s.command("cat").start();
    let mut sibling = s.shell(&[]);
    sibling.run("touch /dev/shm/mine; ipcmk -Q").ok();
    s.inside(&[], &format!("kill -0 {}", host.child.id())).fails();
    s.inside(&[], "ls /dev/shm; tail -n +2 /proc/sysvipc/msg; set /proc/[0-9]*; echo $#")
        .prints("2\n");
}

#[test]
fn the_keyring_and_vsock_are_refused() {
    let keyctl = nix::libc::SYS_keyctl;
    let script = format!(
        "print(errno_of(lambda: checked(libc.syscall({keyctl}, 0, -1, 1))) != 'ok')\n\
         print(errno_of(socket.socket, socket.AF_VSOCK) != 'ok')"
    );
    Scratch::new().python(&[], &script).run().prints("True\nTrue\n");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn the_filter_covers_the_other_syscall_conventions() {
    let s = Scratch::new();
    let program = r#"
        #include <unistd.h>
        /* Succeeds if it can make a keyring for its own thread. */
        int main(int count, char **args) {
            if (count > 1) return syscall(0x40000000 | 250, 0, -1, 1) < 0;
            int result;
            __asm__ volatile("int $0x80" : "=a"(result) : "a"(288), "b"(0), "c"(-1), "d"(1));
            return result < 0;
        }"#;
    s.write("keyring.c", program);
    s.outside("cc keyring.c").ok();
    s.inside(&[], "./a.out || echo refused; ./a.out x32 || echo refused")
        .prints("refused\nrefused\n");
}

#[test]
fn a_host_socket_is_inert_unless_it_is_granted() {
    let s = Scratch::new();
    let _listener = UnixListener::bind(s.path("socket")).unwrap();
    let connect = "print(errno_of(socket.socket(socket.AF_UNIX).connect, 'socket'))";
    s.python(&[], connect).run().prints("ECONNREFUSED\n");
    s.python(&["--socket", "socket"], connect).run().prints("ok\n");
}

#[test]
fn an_abstract_socket_of_the_host_is_out_of_reach() {
    let s = Scratch::new();
    let address = SocketAddr::from_abstract_name(s.tag()).unwrap();
    let _listener = UnixListener::bind_addr(&address).unwrap();
    let connect =
        format!("print(errno_of(socket.socket(socket.AF_UNIX).connect, '\\0{}') == 'ok')", s.tag());
    s.host_python(&connect).run().prints("True\n");
    s.python(&[], &connect).run().prints("False\n");
}

#[test]
fn a_host_fifo_is_inert() {
    let s = Scratch::new();
    s.outside("mkfifo fifo").ok();
    let _reader = File::options().read(true).write(true).open(s.path("fifo")).unwrap();
    let write = "print(errno_of(os.open, 'fifo', os.O_WRONLY | os.O_NONBLOCK))";
    s.host_python(write).run().prints("ok\n");
    s.python(&[], write).run().prints("ENXIO\n");
}

#[test]
fn nothing_privileged_is_made_on_the_host() {
    let s = Scratch::new();
    s.outside("cp /bin/true was-setuid; chmod 4755 was-setuid").ok();
    let script = "
open('file', 'w'); open('was-setuid', 'a').write('changed')
errno_of(os.chmod, 'file', 0o6755); errno_of(os.open, 'created', os.O_CREAT, 0o6755)
errno_of(os.mknod, 'node', stat.S_IFREG | 0o6755)
errno_of(lambda: os.link('/proc/self/fd/%d' % os.open('.', os.O_TMPFILE | os.O_RDWR, 0o6755), 'linked', src_dir_fd=0, follow_symlinks=True))
for device in 0, os.makedev(1, 3): errno_of(os.mknod, f'device{device}', stat.S_IFCHR | 0o666, device)
errno_of(lambda: checked(libc.renameat2(-100, b'created', -100, b'whited-out', 4)))
for name in 'security.capability', 'security.x', 'trusted.x': errno_of(os.setxattr, 'file', name, b'\\0\\0\\0\\2' + b'\\1' * 16)";
    s.python(&[], script).run().ok();
    s.outside("$VFSBOX run chmod 6755 /dev/stdout /dev/stdin > output <> both").ok();
    s.outside(
        "find . -type f -perm /6000 -o -type c; getfattr -m '^(security.(x|cap)|trusted)' file",
    )
    .prints("");
}

#[test]
fn kernel_settings_and_system_trees_cannot_be_opened_for_writing() {
    let script = "
for path in ['/proc/sys/kernel/core_pattern', '/proc/sysrq-trigger', '/sys/kernel/uevent_helper',
             '/sys/power/state', '/usr/bin/chfn', '/etc/passwd']:
    if errno_of(os.open, path, os.O_WRONLY) == 'ok': print(path)
print(sorted(set(os.listdir('/dev')) & {'fuse', 'mem', 'kmsg', 'kvm', 'loop0', 'vsock'}))";
    Scratch::new().python(&[], script).run().prints("[]\n");
}

#[test]
fn a_host_procfs_inside_a_grant_is_not_served() {
    let s = Scratch::new();
    let mut host = s.host_with_own_mounts();
    host.run("mkdir proc sys && mount --rbind /proc proc && mount --rbind /sys sys").ok();
    host.run("vfsbox run cat proc/version").fails();
    host.run("vfsbox run ls sys/kernel").fails();
}

#[test]
fn no_grant_opens_up_vfsbox_itself() {
    let s = Scratch::new();
    s.settings("{}");
    s.write("extra.json", "{}");
    fs::copy(VFSBOX, s.path("vfsbox")).unwrap();
    let grants =
        "--rw ~ --rw ~/.config/vfsbox --rw ~/.local/state/vfsbox --rw extra.json --rw vfsbox";
    s.outside("./vfsbox run true").ok();
    for attempt in [
        "cat ~/.config/vfsbox/settings.json",
        "ls ~/.local/state/vfsbox",
        "mv ~/.config ~/away",
        "echo > extra.json",
        "rm -f vfsbox",
    ] {
        s.outside(&format!("./vfsbox run {grants} --settings extra.json sh -c '{attempt}'"))
            .refused();
    }
}

#[test]
fn another_spelling_gets_no_further_on_a_store_that_folds_case() {
    let s = Scratch::new();
    // fusefat gives every file to root. In a PID namespace it ends with the shell.
    let mut host = s.command("unshare");
    let mut host = Shell::start(host.args(["-rpf", "--mount-proc", "--kill-child", "bash"]));
    host.run("mkdir fat; mkfs.fat -C ~/image 1440; fusefat -o rw+ ~/image fat &> /dev/null").ok();
    host.run("mkdir fat/vault; echo hunter2 | tee fat/vault/key fat/a.pem; echo hi > fat/open")
        .ok();
    host.run("cat fat/VAULT/KEY").prints(SECRET);
    let run = format!("{VFSBOX} run --deny fat/vault --deny '*.pem'");
    host.run(&format!("{run} cat fat/OPEN")).prints("hi\n");
    for attempt in ["cat fat/VAULT/key", "cat fat/A.PEM", "rm -f fat/A.Pem", "touch fat/B.PEM"] {
        host.run(&format!("{run} {attempt}")).refused();
    }
}

/// Uses `swap/key` for a while, as `swap` and a link to a refused folder trade places.
const RACER: &str = "
seen, end = set(), time.time() + float(os.environ['SECONDS'])
while time.time() < end or not seen:
    try:
        seen.add(open('swap/key').read())
        open('swap/key', 'a').close(); os.utime('swap/key'); open('swap/made', 'w').close()
    except OSError: pass
print(seen)";

fn race(hidden: &str, flags: &[&str], inside: bool) {
    let s = Scratch::new().env("SECONDS", scale(2, 30).to_string());
    s.write("swap/key", "public");
    s.write(format!("{hidden}/key"), SECRET);
    std::os::unix::fs::symlink(s.path(hidden), s.path("link")).unwrap();
    let state = format!("stat -c '%n %y' {hidden}/*");
    let before = s.outside(&state).ok().stdout;
    let swap = "while True: checked(libc.renameat2(-100, b'swap', -100, b'link', 2))";
    let _swapper = inside.then(|| s.python(flags, swap).start());
    let ran = std::thread::scope(|scope| {
        let racer = scope.spawn(|| s.python(flags, RACER).run());
        while !inside && !racer.is_finished() {
            renameat_with(CWD, s.path("swap"), CWD, s.path("link"), RenameFlags::EXCHANGE).unwrap();
            std::thread::sleep(std::time::Duration::from_micros(fastrand::u64(..300)));
        }
        racer.join().unwrap()
    });
    ran.prints("{'public'}\n");
    s.outside(&state).prints(&before);
}

#[test]
fn racing_renames_outside_reach_no_refused_file() {
    race("~/private", &[], false);
    race("vault", &["--deny", "vault"], false);
}

#[test]
fn racing_renames_inside_reach_no_refused_file() {
    race("~/private", &[], true);
    race("vault", &["--deny", "vault"], true);
}

#[test]
fn a_folder_swapped_in_for_a_file_is_not_moved_where_only_the_file_may_go() {
    let s = Scratch::new();
    s.write("swap", "");
    s.write("spare/tasks.json", "");
    let _swapper =
        s.host_python("while True: libc.renameat2(-100, b'swap', -100, b'spare', 2)").start();
    let mover = "
moves, end = 0, time.time() + 2
while time.time() < end or not moves:
    if errno_of(os.rename, 'swap', '.vscode') == 'ok':
        moves += 1
        if errno_of(os.rename, '.vscode', 'swap') != 'ok': break";
    s.python(&[], mover).run().ok();
    assert!(!s.path(".vscode").is_dir());
}

#[test]
fn a_file_in_transit_is_out_of_every_commands_reach() {
    let s = Scratch::new();
    s.write(".vfsbox-in-transit-0", "");
    s.inside(&[], "ls -A").prints("");
    s.inside(&[], "echo > .vfsbox-in-transit-0").refused();
}
