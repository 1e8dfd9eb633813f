//! On a terminal the wrapper is not felt, and the terminal gives no way out.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};

use crate::harness::{Run, Running, Scratch, VFSBOX};

/// A user's interactive shell, on the host.
struct Terminal {
    master: PtyMaster,
    device: PathBuf,
    screen: String,
    _shell: Running,
}

impl Terminal {
    fn open(s: &Scratch) -> Self {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let device = PathBuf::from(ptsname_r(&master).unwrap());
        let end = || {
            use std::os::unix::fs::OpenOptionsExt;
            let mut options = File::options();
            options.read(true).write(true).custom_flags(nix::libc::O_NOCTTY).open(&device).unwrap()
        };
        let mut bash = s.command("setsid");
        bash.args(["--ctty", "bash", "--norc", "--noediting", "-i"]).env("VFSBOX", VFSBOX);
        let shell = Running::spawn(bash.stdin(end()).stdout(end()).stderr(end()));
        let mut terminal = Self { master, device, screen: String::new(), _shell: shell };
        terminal.types("stty -echo; PS1='host''> '\n").shows("host> ");
        terminal
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for `text`, and forgets the screen up to it.
    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        while !self.screen.contains(text) {
            let ready = poll(&mut [PollFd::new(self.master.as_fd(), PollFlags::POLLIN)], 30_000u16);
            assert_eq!(ready, Ok(1), "no {text:?} in {:?}", self.screen);
            let mut bytes = [0; 4096];
            let length = self.master.read(&mut bytes).unwrap();
            self.screen += &String::from_utf8_lossy(&bytes[..length]);
        }
        self.screen = self.screen.split_once(text).unwrap().1.into();
        self
    }
}

#[test]
fn each_signal_arrives_once_and_files_work_in_its_handler() {
    let s = Scratch::new();
    let program = "
import os, signal, sys
def note(number, _):
    name = signal.Signals(number).name
    with open('signals', 'a') as file: print(name, file=file)
    os.write(1, name.encode())
for number in signal.SIGWINCH, signal.SIGINT, signal.SIGQUIT: signal.signal(number, note)
print('ready', flush=True)
while input() != 'quit': print('columns', os.get_terminal_size().columns, flush=True)
sys.exit(42)";
    s.write("program.py", program);
    let mut terminal = Terminal::open(&s);
    terminal.types("$VFSBOX run python3 program.py\n").shows("ready");
    s.command("stty").arg("-F").arg(&terminal.device).args(["cols", "99"]).run().ok();
    terminal.shows("SIGWINCH").types("\n").shows("columns 99");
    terminal.types("\x03").shows("SIGINT").types("\x1c").shows("SIGQUIT");
    terminal.types("\x1a").shows("Stopped").shows("host> ");
    terminal.types("fg\n").shows("program.py").types("\n").shows("columns 99");
    terminal.types("quit\n").shows("host> ").types("echo status $?\n").shows("status 42");
    assert_eq!(s.read("signals"), "SIGWINCH\nSIGINT\nSIGQUIT\n");
}

#[test]
fn ctrl_c_ends_a_loop_around_vfsbox() {
    let s = Scratch::new();
    let mut terminal = Terminal::open(&s);
    terminal.types("while :; do $VFSBOX run sh -c 'echo asleep; exec sleep 60'; done\n");
    terminal.shows("asleep").types("\x03").shows("host> ");
    terminal.types("echo status $?\n").shows("status 130");
}

#[test]
fn a_command_that_stops_itself_gives_the_prompt_back() {
    let s = Scratch::new();
    let mut terminal = Terminal::open(&s);
    // Editors read Ctrl-Z as a key, and then stop themselves.
    terminal.types("$VFSBOX run sh -c 'kill -TSTP $$; echo wo''ke'\n").shows("Stopped");
    terminal.shows("host> ").types("fg\n").shows("woke");
}

#[test]
fn an_interactive_bash_has_job_control() {
    let s = Scratch::new();
    let mut terminal = Terminal::open(&s);
    terminal.types("PS1='box> ' $VFSBOX run bash --norc --noediting\n").shows("box> ");
    terminal.types("tty -s && echo typed > file && echo direct > /dev/tty\n").shows("direct");
    terminal.types("sh -c 'echo asl''eep; exec sleep 60'\n").shows("asleep");
    terminal.types("\x1a").shows("Stopped").shows("box> ");
    terminal.types("bg; jobs\n").shows("Running").shows("box> ");
    terminal.types("kill -9 %1; wait %1; echo job $?\n").shows("job 137").shows("box> ");
    terminal.types("exit 3\n").shows("host> ").types("echo status $?\n").shows("status 3");
    assert_eq!(s.read("file"), "typed\n");
}

#[test]
fn closing_the_terminal_ends_the_run() {
    let s = Scratch::new();
    let mut terminal = Terminal::open(&s);
    terminal.types(&format!("$VFSBOX run sh -c 'echo asleep; sleep 600; :' {}\n", s.tag()));
    terminal.shows("asleep");
    drop(terminal);
    s.assert_none_left();
}

#[test]
fn keys_cannot_be_pushed_into_the_terminal() {
    let s = Scratch::new();
    // The kernel reads only the low half of the request, so a filter must ignore the high half.
    let program = "
import ctypes, errno, termios
libc = ctypes.CDLL(None, use_errno=True)
for request in termios.TIOCSTI, termios.TIOCSTI | 1 << 32, termios.TIOCLINUX:
    print(libc.ioctl(0, ctypes.c_ulong(request), b' '), errno.errorcode.get(ctypes.get_errno()), end=';')";
    s.write("program.py", program);
    Terminal::open(&s).types("$VFSBOX run python3 program.py\n").shows(&"-1 EPERM;".repeat(3));
}
