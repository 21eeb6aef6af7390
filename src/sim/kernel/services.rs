//! Hands requests to the workers of services.

use super::{Event, Kernel};
use crate::thread::Activity;

impl Kernel {
    /// Takes a request for the service of `job` if one `arrives` now, and books its next event.
    pub(super) fn receive(&mut self, job: usize, arrives: bool) {
        let Some(service) = &mut self.services[job] else { return };
        let worker = arrives.then(|| service.arrive(self.now)).flatten();
        let (next, arrives) = service.next_event(self.now);
        self.events.insert((next, Event::Arrival(job, arrives)));
        if let Some(worker) = worker {
            self.progress(worker);
        }
    }

    /// Has a worker that is between requests answer its last and begin the next, if there is one.
    pub(super) fn serve(&mut self, id: usize) {
        let thread = &mut self.threads[id];
        let Some(service) = &mut self.services[thread.job] else { return };
        if thread.activity != Activity::BetweenRequests {
            return;
        }
        if let Some(request) = thread.request.take() {
            service.responses.add(self.now - request.arrived);
        }
        if let Some(request) = service.take(id) {
            thread.begin_request(request, &self.jobs[thread.job], self.now);
        }
    }
}
