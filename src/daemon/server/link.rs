//! Between the servers and the loop.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};
use seeker_control::{Budgets, Reply, Request, Status};
use seeker_engine::Rules;
use seeker_linux::{Fed, HintRequest, Interrupts};

/// However often clients ask, the loop makes a status no more often than this.
const FRESH: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(25);
/// The most hints that one tick takes in.
const HINTS: usize = 8192;
/// The same for readings from `seeker feed`, which come once a second.
const FED: usize = 16;

type Order = (Request, Sender<Reply>);

/// The settings that the servers need, and can have without the loop's help.
#[derive(Clone, Default)]
pub struct InForce {
    /// What holds where no rule does.
    pub defaults: Budgets,
    pub configured: Rules,
    pub jobs: Rules,
    pub ordered: Rules,
    pub no_hints: bool,
}

#[derive(Clone)]
pub struct Link {
    in_force: Arc<Mutex<InForce>>,
    orders: Sender<Order>,
    hints: Sender<HintRequest>,
    fed: Sender<Fed>,
    interrupts: Arc<Interrupts>,
    status: Arc<Mutex<Option<(Instant, Status)>>>,
}

pub struct Inbox {
    pub orders: Receiver<Order>,
    /// These ring no bell: they wait for the next tick.
    pub hints: Receiver<HintRequest>,
    pub fed: Receiver<Fed>,
    in_force: Arc<Mutex<InForce>>,
}

impl Inbox {
    /// The lock is only ever held for a copy, and the tables of rules are shared.
    pub fn publish(&self, in_force: InForce) {
        *self.in_force.lock().unwrap_or_else(PoisonError::into_inner) = in_force;
    }
}

pub fn link(interrupts: &Arc<Interrupts>, in_force: InForce) -> (Link, Inbox) {
    let ((orders, order_queue), (hints, hint_queue)) = (bounded(4), bounded(HINTS));
    let (fed, fed_queue) = bounded(FED);
    let in_force = Arc::new(Mutex::new(in_force));
    let link = Link {
        in_force: Arc::clone(&in_force),
        orders,
        hints,
        fed,
        interrupts: Arc::clone(interrupts),
        status: Arc::default(),
    };
    (link, Inbox { orders: order_queue, hints: hint_queue, fed: fed_queue, in_force })
}

impl Link {
    fn ask(&self, request: Request) -> Option<Reply> {
        let (reply, answer) = bounded(1);
        self.orders.try_send((request, reply)).ok()?;
        self.interrupts.ring();
        answer.recv_timeout(PATIENCE).ok()
    }

    /// `None` if the loop does not answer.
    pub fn order(&self, request: Request) -> Option<Reply> {
        let mut status = self.status.lock().unwrap_or_else(PoisonError::into_inner);
        *status = None;
        self.ask(request)
    }

    pub fn status(&self) -> Option<Status> {
        let mut status = self.status.lock().unwrap_or_else(PoisonError::into_inner);
        if status.as_ref().is_none_or(|(made, _)| made.elapsed() >= FRESH) {
            let Reply::Status(new) = self.ask(Request::Status)? else { return None };
            *status = Some((Instant::now(), *new));
        }
        status.as_ref().map(|(_, status)| status.clone())
    }

    pub fn in_force(&self) -> InForce {
        self.in_force.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn feed(&self, fed: Fed) -> bool {
        self.fed.try_send(fed).is_ok()
    }

    pub fn hint(&self, hint: HintRequest) -> bool {
        self.hints.try_send(hint).is_ok()
    }
}
