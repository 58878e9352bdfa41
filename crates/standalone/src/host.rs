//! Everything that is particular to Linux.

use std::{
    fs::{self, File},
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
};

use rustix::{
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags},
    process::{Pid, Resource, Rlimit, Signal},
};
use serde::{Deserialize, Serialize};
use stadion_api::pod::Transport;

/// This very program, even after its file has been replaced by an upgrade.
pub const OWN_EXECUTABLE: &str = "/proc/self/exe";

/// Names one process for ever: ids are reused, but never with the same start time on the same boot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: i32,
    started: u64,
    boot: String,
}

impl ProcessId {
    pub fn of(pid: u32) -> io::Result<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat"))?;
        // The start time is the 22nd field. The 2nd is a name in brackets, which may hold anything.
        let started =
            String::from_utf8_lossy(&stat).rsplit(')').next().and_then(|rest| rest.split(' ').nth(20)?.parse().ok());
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().into();
        Ok(Self { pid: pid as i32, started: started.ok_or(io::ErrorKind::InvalidData)?, boot })
    }

    fn if_alive(&self) -> Option<Pid> {
        Pid::from_raw(self.pid).filter(|_| Self::of(self.pid as u32).is_ok_and(|now| now == *self))
    }

    pub fn interrupt(&self) -> io::Result<()> {
        self.if_alive().map_or(Ok(()), |pid| Ok(rustix::process::kill_process(pid, Signal::INT)?))
    }

    /// Kills the process and the group that it leads.
    pub(crate) fn kill_group(&self) {
        self.if_alive().inspect(|pid| signal_group(*pid, Signal::KILL));
    }
}

pub(crate) fn signal_group(leader: Pid, signal: Signal) {
    // The only failure is a group that is already empty.
    let _ = rustix::process::kill_process_group(leader, signal);
}

/// How many processes the kernel has killed for want of memory since it booted.
pub(crate) fn out_of_memory_kills() -> Option<u64> {
    fs::read_to_string("/proc/vmstat").ok()?.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// Whether nothing on this machine has the port, on any address.
pub fn port_is_free(port: u16, transport: Transport) -> bool {
    [SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)), SocketAddr::from((Ipv6Addr::UNSPECIFIED, port))].iter().all(
        |address| {
            let failure = match transport {
                Transport::Tcp => TcpListener::bind(address).err(),
                Transport::Udp => UdpSocket::bind(address).err(),
                Transport::Sctp => None,
            };
            failure.is_none_or(|error| error.kind() != io::ErrorKind::AddrInUse)
        },
    )
}

/// A socket's path may have only 107 bytes, so it is reached through its folder's descriptor.
fn by_short_path<T>(path: &Path, open: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let folder = File::open(folder)?;
    open(Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
}

/// Replaces any socket that an earlier process left at `path`.
pub(crate) fn listen(path: &Path) -> io::Result<UnixListener> {
    let _ = fs::remove_file(path);
    let listener = by_short_path(path, UnixListener::bind)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

pub(crate) fn connect(path: &Path) -> io::Result<tokio::net::UnixStream> {
    let stream = by_short_path(path, UnixStream::connect)?;
    stream.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(stream)
}

/// Sends an open file to the other end, with one byte.
pub(crate) fn send_descriptor(link: &UnixStream, descriptor: impl AsFd) -> io::Result<()> {
    let (mut space, descriptors) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [descriptor.as_fd()]);
    let mut enclosed = SendAncillaryBuffer::new(&mut space);
    enclosed.push(SendAncillaryMessage::ScmRights(&descriptors));
    Ok(rustix::net::sendmsg(link, &[IoSlice::new(&[0])], &mut enclosed, SendFlags::NOSIGNAL).map(drop)?)
}

/// `None` once the other end has closed.
pub(crate) fn receive_descriptor(link: impl AsFd) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut enclosed = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(link, &mut [IoSliceMut::new(&mut [0])], &mut enclosed, RecvFlags::CMSG_CLOEXEC)?;
    Ok(enclosed.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    }))
}

/// Where the kernel lists the sockets of a process's network.
pub(crate) fn socket_tables(pid: i64) -> PathBuf {
    format!("/proc/{pid}/net").into()
}

/// The folders in which this program's loader and libraries are.
pub(crate) fn library_folders() -> impl Iterator<Item = &'static Path> {
    ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/nix/store"].into_iter().map(Path::new).filter(|path| path.exists())
}

/// This process's hard limits on open files and processes, with -1 for none.
pub(crate) fn resource_limits() -> [(&'static str, i64); 2] {
    let most = |resource| rustix::process::getrlimit(resource).maximum.map_or(-1, |most| most as i64);
    [("nofile", most(Resource::Nofile)), ("nproc", most(Resource::Nproc))]
}

/// The bytes that an ordinary user may still write beside `path`.
pub fn free_disk_bytes(path: &Path) -> io::Result<u64> {
    Ok(rustix::fs::statvfs(path).map(|disk| disk.f_bavail * disk.f_frsize)?)
}

/// The engine holds a few connections for each game, and the usual soft limit is 1024.
pub fn raise_open_file_limit() -> io::Result<()> {
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    Ok(rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

pub(crate) fn memory_bytes() -> u64 {
    let info = rustix::system::sysinfo();
    info.totalram * u64::from(info.mem_unit)
}
