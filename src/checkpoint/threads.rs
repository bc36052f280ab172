//! Stops the other threads, and starts them again in a copy of the process.
//!
//! A thread is parked in a signal handler, so the system has written all its registers to its stack. A copy revives it
//! by making a new thread on that stack, with the same thread-local storage, whose first act is to return from the handler.

use core::arch::{asm, naked_asm};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU32, AtomicUsize};

use crate::Tie;
use crate::buffer::List;
use crate::procfs::for_each_entry;
use crate::system::{self, Errno, SIGCHLD, nr, syscall};

/// glibc's signal for `setuid`, which it lets no thread block. Its own handler ignores one that was queued, as ours are.
const SIGSETXID: usize = 33;
const SI_QUEUE: i32 = -1;
/// `SA_SIGINFO | SA_RESTORER | SA_ONSTACK | SA_RESTART`. Go's small stacks need the third.
const HANDLER_FLAGS: usize = 0x1c00_0004;
/// The flags of `pthread_create`.
const CLONE_A_THREAD: usize = 0x3d_0f00;
/// `CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID`, as in `fork`.
const CLONE_UPDATES_TID: usize = 0x0120_0000;
const CLONE_PARENT_SETTID: usize = 0x0010_0000;
const RSEQ_SIGNATURE: usize = 0x5305_3053;

const MAX_THREADS: usize = 4096;
/// Long enough for a busy machine to get round to every thread.
const PATIENCE_MS: usize = 2000;
/// For a thread that failed to park last time, which would otherwise slow every cell.
const SHORT_PATIENCE_MS: usize = 10;

/// A slot's state is its round, with one of these in the two lowest bits. A handler that comes late finds no match.
const ASKED: u32 = 1;
const WRITING: u32 = 2;
const PARKED: u32 = 3;

/// What a new thread needs, to be the same one.
#[derive(Clone, Copy)]
pub struct Identity {
    thread_pointer: usize,
    /// Where glibc keeps the thread's id.
    tid_address: usize,
    robust_list: [usize; 2],
}

struct Slot {
    state: AtomicU32,
    /// The signal's frame, and then the fields of an [`Identity`].
    words: [AtomicUsize; 5],
}

static SLOTS: [Slot; MAX_THREADS] =
    [const { Slot { state: AtomicU32::new(0), words: [const { AtomicUsize::new(0) }; 5] } }; MAX_THREADS];
/// Rises by 4 to let the parked threads go.
static ROUND: AtomicU32 = AtomicU32::new(0);
/// How many threads were asked and have not parked. It only says when to look again.
static AWAITED: AtomicU32 = AtomicU32::new(0);
static GLIBC_HANDLER: AtomicUsize = AtomicUsize::new(0);

#[repr(C)]
struct SignalInfo {
    signal: i32,
    errno: i32,
    code: i32,
    _sender: [i32; 3],
    slot: u32,
    round: u32,
    _rest: [u64; 12],
}

impl Identity {
    pub fn of_this_thread() -> Result<Self, Errno> {
        const PR_GET_TID_ADDRESS: usize = 40;
        let [mut tid_address, mut head, mut length] = [0_usize; 3];
        let thread_pointer;
        // SAFETY: the first word of every thread's control block points to that block.
        unsafe { asm!("mov {}, fs:0", out(reg) thread_pointer, options(nostack, readonly)) };
        syscall!(PRCTL, PR_GET_TID_ADDRESS, &raw mut tid_address)?;
        syscall!(GET_ROBUST_LIST, 0, &raw mut head, &raw mut length)?;
        Ok(Self { thread_pointer, tid_address, robust_list: [head, length] })
    }

    /// For a new thread that has this one's thread-local storage already.
    pub fn assume(self, rseq_offset: isize) {
        if let Ok(tid) = syscall!(SET_TID_ADDRESS, self.tid_address) {
            // SAFETY: the system gave us this address as that of the thread's id.
            unsafe { (self.tid_address as *mut i32).write_volatile(tid as i32) };
        }
        let _ = syscall!(SET_ROBUST_LIST, self.robust_list[0], self.robust_list[1]);
        let _ = syscall!(RSEQ, rseq_address(self.thread_pointer, rseq_offset), 32, 0, RSEQ_SIGNATURE);
    }
}

/// Null where threads do not register, which then just fails.
fn rseq_address(thread_pointer: usize, offset: isize) -> usize {
    if offset == 0 { 0 } else { thread_pointer.wrapping_add_signed(offset) }
}

pub struct Parked {
    /// It is also the thread's `pthread_t`.
    pub thread_pointer: usize,
    frame: usize,
}

impl Parked {
    /// Whether it does nothing until another thread gives it work: it waits on a futex with no timeout, or spins.
    pub fn is_idle(&self) -> bool {
        /// `mov eax, 24; syscall`, as in glibc's `sched_yield`.
        const YIELDS: [u8; 7] = [0xb8, nr::SCHED_YIELD as u8, 0, 0, 0, 0x0f, 0x05];
        // SAFETY: the frame is a `ucontext_t`, whose words 18 to 21 are these registers.
        let [rax, rcx, _rsp, rip] = unsafe { (self.frame as *const usize).add(18).cast::<[usize; 4]>().read() };
        // `syscall` leaves the address that follows it in rcx. Only a wait with no timeout is rewound, to be restarted.
        let waits = rax == nr::FUTEX && rcx == rip + 2;
        // SAFETY: they are in the page of code that the thread was running.
        let last_bytes = || unsafe { ((rip - YIELDS.len()) as *const [u8; 7]).read() };
        waits || (rcx == rip && rip % 4096 >= YIELDS.len() && last_bytes() == YIELDS)
    }
}

extern "C" fn on_signal(signal: i32, info: &SignalInfo, frame: usize) {
    if info.code != SI_QUEUE {
        // SAFETY: it is null, or the handler that glibc installed with `SA_SIGINFO`.
        let glibc: Option<extern "C" fn(i32, &SignalInfo, usize)> =
            unsafe { core::mem::transmute(GLIBC_HANDLER.load(SeqCst)) };
        return glibc.into_iter().for_each(|handler| handler(signal, info, frame));
    }
    let (Some(slot), Ok(me), round) = (SLOTS.get(info.slot as usize), Identity::of_this_thread(), info.round) else {
        return;
    };
    if slot.state.compare_exchange(round | ASKED, round | WRITING, SeqCst, SeqCst).is_err() {
        return;
    }
    let words = [frame, me.thread_pointer, me.tid_address, me.robust_list[0], me.robust_list[1]];
    slot.words.iter().zip(words).for_each(|(place, word)| place.store(word, SeqCst));
    slot.state.store(round | PARKED, SeqCst);
    if AWAITED.fetch_sub(1, SeqCst) == 1 {
        system::futex_wake_all(&AWAITED);
    }
    while ROUND.load(SeqCst) == round {
        system::futex_wait(&ROUND, round, None);
    }
}

#[unsafe(naked)]
extern "C" fn return_from_signal() {
    naked_asm!("mov eax, {}", "syscall", const nr::RT_SIGRETURN)
}

pub struct Threads {
    /// By slot.
    asked: List<i32, MAX_THREADS>,
    /// The last thread that did not park.
    stuck: i32,
}

impl Threads {
    pub const fn new() -> Self {
        Self { asked: List::new(), stuck: 0 }
    }

    /// Says whether there are other threads. Call [`Self::resume`] afterwards, even if it fails.
    pub fn park(&mut self) -> Result<bool, Tie> {
        let (pid, me, round) = (syscall!(GETPID)?, syscall!(GETTID)? as i32, ROUND.load(SeqCst));
        let mut replaced = None;
        AWAITED.store(0, SeqCst);
        // Again until no thread is new, since one may start another before it parks.
        let parked = loop {
            let known = self.asked.len();
            let asking = for_each_entry(c"/proc/self/task", |tid, _| {
                if tid == me || self.asked.contains(&tid) {
                    return Ok(());
                }
                replaced.get_or_insert_with(install_handler);
                self.ask(pid, tid, round)
            });
            match asking.map_err(Tie::from).and_then(|()| self.wait_for_all(pid, round)) {
                Ok(()) if self.asked.len() > known => {}
                parked => break parked,
            }
        };
        // Under the default action, a signal that is still on its way would end the process.
        if let Some(action) = replaced.filter(|action| action[0] != 0) {
            syscall!(RT_SIGACTION, SIGSETXID, action.as_ptr(), 0, 8)?;
        }
        parked.map(|()| !self.asked.is_empty())
    }

    fn ask(&mut self, pid: usize, tid: i32, round: u32) -> Result<(), Errno> {
        let slot = self.asked.len();
        self.asked.push(tid)?;
        SLOTS[slot].state.store(round | ASKED, SeqCst);
        AWAITED.fetch_add(1, SeqCst);
        let (signal, slot) = (SIGSETXID as i32, slot as u32);
        let info = SignalInfo { signal, errno: 0, code: SI_QUEUE, _sender: [0; 3], slot, round, _rest: [0; 12] };
        // If it has ended meanwhile, the wait finds that out.
        let _ = syscall!(RT_TGSIGQUEUEINFO, pid, tid, SIGSETXID, &raw const info);
        Ok(())
    }

    fn wait_for_all(&mut self, pid: usize, round: u32) -> Result<(), Tie> {
        let began = system::monotonic_ms();
        loop {
            let awaited = AWAITED.load(SeqCst);
            let is_running = |&(&tid, slot): &(&i32, &Slot)| {
                slot.state.load(SeqCst) != round | PARKED && syscall!(TGKILL, pid, tid, 0).is_ok()
            };
            let Some((&tid, _)) = self.asked.iter().zip(&SLOTS).find(is_running) else { return Ok(()) };
            if system::monotonic_ms() - began > if tid == self.stuck { SHORT_PATIENCE_MS } else { PATIENCE_MS } {
                self.stuck = tid;
                return Err(Tie::Thread(tid as u64));
            }
            // A thread that was already exiting never parks, and wakes nobody.
            system::futex_wait(&AWAITED, awaited, Some(1_000_000));
        }
    }

    /// Lets the parked threads go on, if there are any.
    pub fn resume(&mut self) {
        if self.asked.is_empty() {
            return;
        }
        let round = ROUND.load(SeqCst);
        for slot in &SLOTS[..self.asked.len()] {
            while slot.state.compare_exchange(round | ASKED, 0, SeqCst, SeqCst) == Err(round | WRITING) {
                let _ = syscall!(SCHED_YIELD);
            }
        }
        self.asked.clear();
        ROUND.fetch_add(4, SeqCst);
        system::futex_wake_all(&ROUND);
    }

    /// Like `fork` without its handlers. The system also stores the child's pid at `pid_slot`, unless that is null.
    pub fn clone_process(&self, flags: usize, pid_slot: *mut i32) -> Result<usize, Errno> {
        let me = Identity::of_this_thread()?;
        let flags = flags | SIGCHLD | CLONE_UPDATES_TID | if pid_slot.is_null() { 0 } else { CLONE_PARENT_SETTID };
        let pid = syscall!(CLONE, flags, 0, pid_slot, me.tid_address)?;
        if pid == 0 {
            let _ = syscall!(SET_ROBUST_LIST, me.robust_list[0], me.robust_list[1]);
        }
        Ok(pid)
    }

    /// In a clone of a process whose threads were parked, starts those that are `wanted` where they were.
    pub fn revive(&self, rseq_offset: isize, wanted: impl Fn(Parked) -> bool) -> Result<(), Errno> {
        let round = ROUND.load(SeqCst);
        let mut parked = SLOTS[..self.asked.len()].iter().filter(|slot| slot.state.load(SeqCst) == round | PARKED);
        parked.try_for_each(|slot| {
            let [frame, thread_pointer, tid_address, robust_head, robust_length] =
                slot.words.each_ref().map(|word| word.load(SeqCst));
            if !wanted(Parked { thread_pointer, frame }) {
                return Ok(());
            }
            let rseq = rseq_address(thread_pointer, rseq_offset);
            let result: isize;
            // SAFETY: the new thread uses no stack before `rt_sigreturn`, which loads its registers, its signal mask
            // and its alternate stack from the frame. Its old self does not exist in this process.
            unsafe {
                asm!(
                    "syscall",
                    "test eax, eax",
                    "jnz 2f",
                    "mov eax, {set_robust_list}", "mov rdi, r12", "mov rsi, r13", "syscall",
                    "mov eax, {rseq}", "mov rdi, r14", "mov esi, 32", "xor edx, edx", "mov r10d, {signature}", "syscall",
                    "mov eax, {rt_sigreturn}", "syscall",
                    "2:",
                    set_robust_list = const nr::SET_ROBUST_LIST, rseq = const nr::RSEQ,
                    signature = const RSEQ_SIGNATURE, rt_sigreturn = const nr::RT_SIGRETURN,
                    inlateout("rax") nr::CLONE => result, out("rcx") _, out("r11") _,
                    in("rdi") CLONE_A_THREAD, in("rsi") frame, in("rdx") tid_address, in("r10") tid_address,
                    in("r8") thread_pointer, in("r12") robust_head, in("r13") robust_length, in("r14") rseq,
                    options(nostack),
                );
            }
            if result < 0 { Err(Errno(-result as i32)) } else { Ok(()) }
        })
    }
}

/// Gives the action that it replaces.
fn install_handler() -> [usize; 4] {
    let ours = [on_signal as *const () as usize, HANDLER_FLAGS, return_from_signal as *const () as usize, usize::MAX];
    let mut replaced = [0; 4];
    let _ = syscall!(RT_SIGACTION, SIGSETXID, ours.as_ptr(), replaced.as_mut_ptr(), 8);
    if replaced[0] != ours[0] {
        GLIBC_HANDLER.store(replaced[0], SeqCst);
    }
    replaced
}
