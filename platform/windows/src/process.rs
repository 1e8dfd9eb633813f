//! Starting a process in an AppContainer and a job.

use std::collections::BTreeMap;
use std::ffi::{OsString, c_void};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsHandle, BorrowedHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::time::Duration;

use windows::Win32::Foundation::{
    ERROR_INVALID_PARAMETER, HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation, WAIT_OBJECT_0,
};
use windows::Win32::Security::{
    GetTokenInformation, ImpersonateLoggedOnUser, RevertToSelf, SECURITY_CAPABILITIES,
    SID_AND_ATTRIBUTES, TOKEN_DUPLICATE, TOKEN_QUERY, TokenIsAppContainer,
};
use windows::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows::Win32::System::JobObjects::{
    CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicAccountingInformation,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
    TerminateJobObject,
};
use windows::Win32::System::Threading::{
    CREATE_SUSPENDED, CREATE_UNICODE_ENVIRONMENT, CreateProcessW, DeleteProcThreadAttributeList,
    EXTENDED_STARTUPINFO_PRESENT, GetExitCodeProcess, INFINITE, InitializeProcThreadAttributeList,
    LPPROC_THREAD_ATTRIBUTE_LIST, OpenProcess, OpenProcessToken, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
    PROC_THREAD_ATTRIBUTE_JOB_LIST, PROC_THREAD_ATTRIBUTE_SECURITY_CAPABILITIES,
    PROCESS_INFORMATION, PROCESS_SYNCHRONIZE, ResumeThread, STARTF_USESTDHANDLES, STARTUPINFOEXW,
    STARTUPINFOW, TerminateProcess, UpdateProcThreadAttribute, WaitForSingleObject,
};
use windows::core::{BOOL, HSTRING, PCWSTR, PWSTR};

use crate::security::Sid;
use crate::system::raw;

/// `internetClient` and `privateNetworkClientServer`.
const NETWORK_CAPABILITIES: [&str; 2] = ["S-1-15-3-1", "S-1-15-3-3"];
const SE_GROUP_ENABLED: u32 = 4;

/// A process to start.
pub struct Spawn<'a> {
    /// The executable, by its full path.
    pub program: &'a Path,
    /// Its whole command line.
    pub line: &'a str,
    /// Its whole environment.
    pub env: &'a BTreeMap<OsString, OsString>,
    /// Its working directory.
    pub cwd: &'a Path,
    /// Its standard input, output and error: the only handles that it inherits.
    pub stdio: [BorrowedHandle<'a>; 3],
    /// The AppContainer's security identifier.
    pub container: &'a str,
    /// Whether it may use the network.
    pub network: bool,
    /// A file that this process can read and a confined one cannot.
    pub canary: &'a Path,
}

/// A confined process. It and all that it starts end when this is dropped, or this process dies.
pub struct Child {
    process: OwnedHandle,
    job: OwnedHandle,
}

impl Spawn<'_> {
    /// Starts the process. It runs no instruction until its token has been refused the canary.
    pub fn start(&self) -> io::Result<Child> {
        let job = job()?;
        let (process, thread) = self.create_suspended(&job)?;
        let resumed = prove_confined(&process, self.canary).and_then(|()| {
            // SAFETY: the handle is open.
            let suspensions = unsafe { ResumeThread(raw(&thread)) };
            if suspensions == u32::MAX { Err(io::Error::last_os_error()) } else { Ok(()) }
        });
        if resumed.is_err() {
            // SAFETY: the handle is open. A system that ignored one attribute may have ignored the job.
            _ = unsafe { TerminateProcess(raw(&process), 1) };
        }
        resumed.map(|()| Child { process, job })
    }

    fn create_suspended(&self, job: &OwnedHandle) -> io::Result<(OwnedHandle, OwnedHandle)> {
        let sid = Sid::parse(self.container)?;
        let granted = NETWORK_CAPABILITIES.iter().filter(|_| self.network);
        let granted = granted.map(|sid| Sid::parse(sid)).collect::<io::Result<Vec<_>>>()?;
        let enabled =
            |sid: &Sid| SID_AND_ATTRIBUTES { Sid: sid.raw(), Attributes: SE_GROUP_ENABLED };
        let mut enabled: Vec<_> = granted.iter().map(enabled).collect();
        let capabilities = SECURITY_CAPABILITIES {
            AppContainerSid: sid.raw(),
            Capabilities: if enabled.is_empty() {
                std::ptr::null_mut()
            } else {
                enabled.as_mut_ptr()
            },
            CapabilityCount: enabled.len() as u32,
            Reserved: 0,
        };

        let [input, output, error] = self.stdio.map(inheritable);
        let stdio = [input?, output?, error?];
        let handles = stdio.each_ref().map(raw);
        let jobs = [raw(job)];
        let mut attributes = Attributes::new(3)?;
        attributes.set(PROC_THREAD_ATTRIBUTE_SECURITY_CAPABILITIES, &capabilities)?;
        attributes.set(PROC_THREAD_ATTRIBUTE_JOB_LIST, &jobs)?;
        attributes.set(PROC_THREAD_ATTRIBUTE_HANDLE_LIST, &handles)?;
        let startup = STARTUPINFOEXW {
            StartupInfo: STARTUPINFOW {
                cb: size_of::<STARTUPINFOEXW>() as u32,
                dwFlags: STARTF_USESTDHANDLES,
                hStdInput: handles[0],
                hStdOutput: handles[1],
                hStdError: handles[2],
                ..Default::default()
            },
            lpAttributeList: attributes.list(),
        };

        let mut line: Vec<u16> = self.line.encode_utf16().chain([0]).collect();
        let mut started = PROCESS_INFORMATION::default();
        // SAFETY: every pointer is to a local or a temporary that outlives the call, and the two
        // handles that it returns are ours to close.
        unsafe {
            CreateProcessW(
                &HSTRING::from(self.program),
                Some(PWSTR(line.as_mut_ptr())),
                None,
                None,
                true,
                CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
                Some(environment(self.env).as_ptr().cast()),
                &HSTRING::from(self.cwd),
                (&raw const startup).cast(),
                &mut started,
            )?;
            Ok((owned(started.hProcess), owned(started.hThread)))
        }
    }
}

impl AsHandle for Child {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.process.as_handle()
    }
}

/// A way to end `process` from any thread, which is harmless once it has ended.
pub fn killer(process: BorrowedHandle) -> io::Result<impl Fn() + Send + use<>> {
    let process = process.try_clone_to_owned()?;
    // SAFETY: the handle is open.
    Ok(move || _ = unsafe { TerminateProcess(raw(&process), 1) })
}

impl Child {
    /// Waits for the process, ends what it left running, and gives its status.
    pub fn wait(self) -> io::Result<u32> {
        let (process, job) = (raw(&self.process), raw(&self.job));
        let mut status = 0;
        let mut left = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        // SAFETY: both handles are open, and each buffer has the type that its call fills.
        unsafe {
            if WaitForSingleObject(process, INFINITE) != WAIT_OBJECT_0 {
                return Err(io::Error::last_os_error());
            }
            GetExitCodeProcess(process, &mut status)?;
            TerminateJobObject(job, 1)?;
            // Termination takes a moment, and a job's handle is not signalled when it is empty.
            loop {
                let (buffer, len) = ((&raw mut left).cast(), size_of_val(&left) as u32);
                QueryInformationJobObject(
                    Some(job),
                    JobObjectBasicAccountingInformation,
                    buffer,
                    len,
                    None,
                )?;
                if left.ActiveProcesses == 0 {
                    return Ok(status);
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
}

/// # Safety
/// `handle` is open, and has no other owner.
unsafe fn owned(handle: HANDLE) -> OwnedHandle {
    // SAFETY: by the caller's promise.
    unsafe { OwnedHandle::from_raw_handle(handle.0) }
}

fn inheritable(handle: BorrowedHandle) -> io::Result<OwnedHandle> {
    let copy = match raw(&handle).is_invalid() {
        true => File::options().read(true).write(true).open("NUL")?.into(),
        false => handle.try_clone_to_owned()?,
    };
    // SAFETY: the handle is open.
    unsafe { SetHandleInformation(raw(&copy), HANDLE_FLAG_INHERIT.0, HANDLE_FLAG_INHERIT) }?;
    Ok(copy)
}

fn job() -> io::Result<OwnedHandle> {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
    // SAFETY: the new handle is ours, and `limits` has the type and size that its class names.
    unsafe {
        let job = owned(CreateJobObjectW(None, PCWSTR::null())?);
        let (buffer, len) = ((&raw const limits).cast(), size_of_val(&limits) as u32);
        SetInformationJobObject(raw(&job), JobObjectExtendedLimitInformation, buffer, len)?;
        Ok(job)
    }
}

/// The block of `NAME=value` strings, which Windows wants sorted without regard to case.
fn environment(env: &BTreeMap<OsString, OsString>) -> Vec<u16> {
    let sorted: BTreeMap<_, _> =
        env.iter().map(|pair| (pair.0.to_ascii_uppercase(), pair)).collect();
    let entries = sorted.into_values().flat_map(|(name, value)| {
        name.encode_wide().chain([u16::from(b'=')]).chain(value.encode_wide()).chain([0])
    });
    entries.chain([0, 0]).collect()
}

fn prove_confined(process: &OwnedHandle, canary: &Path) -> io::Result<()> {
    File::open(canary)?;
    let (mut token, mut is_container, mut len) = (HANDLE::default(), 0u32, 0);
    // SAFETY: the token is ours to close, and this class of information is one `u32`.
    let token = unsafe {
        OpenProcessToken(raw(process), TOKEN_QUERY | TOKEN_DUPLICATE, &mut token)?;
        let token = owned(token);
        let answer = Some((&raw mut is_container).cast());
        GetTokenInformation(raw(&token), TokenIsAppContainer, answer, 4, &mut len)?;
        token
    };
    // SAFETY: the token is open. Only this thread takes it on, and only for one open.
    let opened = unsafe {
        ImpersonateLoggedOnUser(raw(&token))?;
        let opened = File::open(canary);
        RevertToSelf()?;
        opened
    };
    match opened {
        Err(error) if is_container != 0 && error.kind() == ErrorKind::PermissionDenied => Ok(()),
        _ => Err(io::Error::other("the new process was not confined, and was ended before it ran")),
    }
}

/// A list of attributes for a new process. It keeps pointers to their values.
struct Attributes<'v> {
    buffer: Vec<usize>,
    values: PhantomData<&'v ()>,
}

impl<'v> Attributes<'v> {
    fn new(count: u32) -> io::Result<Self> {
        let mut len = 0;
        // SAFETY: the first call fails and gives the size; the second gets that many aligned bytes.
        unsafe {
            _ = InitializeProcThreadAttributeList(None, count, None, &mut len);
            let mut buffer = vec![0usize; len.div_ceil(size_of::<usize>())];
            let list = LPPROC_THREAD_ATTRIBUTE_LIST(buffer.as_mut_ptr().cast());
            InitializeProcThreadAttributeList(Some(list), count, None, &mut len)?;
            Ok(Self { buffer, values: PhantomData })
        }
    }

    fn list(&mut self) -> LPPROC_THREAD_ATTRIBUTE_LIST {
        LPPROC_THREAD_ATTRIBUTE_LIST(self.buffer.as_mut_ptr().cast())
    }

    fn set<T>(&mut self, attribute: u32, value: &'v T) -> io::Result<()> {
        let value = Some(std::ptr::from_ref(value).cast::<c_void>());
        let (list, attribute) = (self.list(), attribute as usize);
        // SAFETY: the list is initialised, and `'v` keeps the value for as long as the list.
        Ok(unsafe {
            UpdateProcThreadAttribute(list, 0, attribute, value, size_of::<T>(), None, None)
        }?)
    }
}

impl Drop for Attributes<'_> {
    fn drop(&mut self) {
        // SAFETY: the list is initialised.
        unsafe { DeleteProcThreadAttributeList(self.list()) };
    }
}

/// Leaves Ctrl-C and Ctrl-Break to the command, which shares the console and gets them too.
pub fn survive_interrupts() -> io::Result<()> {
    // Ignoring them outright would be inherited.
    extern "system" fn handled(event: u32) -> BOOL {
        matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT).into()
    }
    // SAFETY: the handler touches nothing.
    Ok(unsafe { SetConsoleCtrlHandler(Some(handled), true) }?)
}

/// Whether there is no longer a process `pid`.
pub fn has_ended(pid: u32) -> bool {
    // SAFETY: the handle is ours to close.
    unsafe {
        match OpenProcess(PROCESS_SYNCHRONIZE, false, pid) {
            Ok(process) => WaitForSingleObject(raw(&owned(process)), 0) == WAIT_OBJECT_0,
            Err(error) => error.code() == ERROR_INVALID_PARAMETER.to_hresult(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::KnownFolder;

    /// Every AppContainer can read System32, and Wine has no AppContainers: either way this canary
    /// is not refused.
    #[test]
    fn a_process_that_can_read_the_canary_never_runs() {
        let (dir, system) = (tempfile::tempdir().unwrap(), KnownFolder::Windows.path().unwrap());
        let shell = system.join(r"System32\cmd.exe");
        let output = File::create(dir.path().join("output")).unwrap();
        let spawn = Spawn {
            program: &shell,
            line: "cmd.exe /c echo ran",
            env: &std::env::vars_os().collect(),
            cwd: &system,
            stdio: [output.as_handle(); 3],
            container: "S-1-15-2-1-2-3-4-5-6-7",
            network: true,
            canary: &shell,
        };
        assert!(spawn.start().is_err());
        std::thread::sleep(Duration::from_millis(300));
        assert_eq!(output.metadata().unwrap().len(), 0);
    }
}
