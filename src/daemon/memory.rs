//! What a daemon leaves in its runtime folder for the next one.

use std::path::PathBuf;

use seeker_control::Mode;
use seeker_control::stored::{self, OrderedBudget, Orders};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::state::Daemon;

impl Daemon {
    /// Only the daemon that has the socket uses the folder.
    pub fn stored(&self, name: &str) -> Option<PathBuf> {
        self.socket.as_ref()?.beside(name)
    }

    /// A file that cannot be read is set aside, so that nothing overwrites it.
    pub fn recall<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let path = self.stored(name)?;
        stored::read(&path).unwrap_or_else(|error| {
            _ = std::fs::rename(&path, path.with_extension("unread"));
            let file = self.settings.fixed.runtime_dir.join(name);
            let file = file.display();
            self.tell(format!("warning: going on without {file}, which is renamed: {error}"));
            None
        })
    }

    pub fn store(&mut self, name: &'static str, state: &impl Serialize) {
        match self.stored(name).map(|path| stored::write(&path, state)) {
            Some(Err(error)) => _ = self.memory.faults.insert(name, error.to_string()),
            _ => _ = self.memory.faults.remove(name),
        }
    }

    fn is_simulated(&self) -> bool {
        self.settings.fixed.mode == Mode::Simulating
    }

    pub fn recall_orders(&mut self) {
        let orders = self.recall::<Orders>(stored::ORDERS);
        let Orders { budgets, caps, .. } =
            orders.filter(|orders| orders.simulated == self.is_simulated()).unwrap_or_default();
        for OrderedBudget { cgroup, budget, latency, chosen } in &budgets {
            let budget = Some(budget.with_latency(*latency));
            if let Err(error) = self.order_rule(cgroup, budget, *chosen) {
                self.tell(format!("warning: the budget of cgroup {cgroup:?} is dropped: {error}"));
            }
        }
        if !budgets.is_empty() {
            let count = budgets.len();
            self.tell(format!("keeping {count} budgets from `seeker budget`, which lists them"));
        }
        self.caps = caps;
    }

    pub fn save_orders(&mut self) {
        if !std::mem::take(&mut self.memory.has_new_orders) {
            return;
        }
        let budgets = self.ordered_rules.iter().map(|rule| OrderedBudget {
            cgroup: rule.key.text(),
            budget: rule.budget,
            latency: rule.budget.is_latency(),
            chosen: self.administrators_orders.get(&rule.key).is_none(),
        });
        let (budgets, caps) = (budgets.collect(), self.caps.clone());
        let orders = Orders { simulated: self.is_simulated(), budgets, caps };
        self.store(stored::ORDERS, &orders);
        self.memory.has_new_orders = self.memory.faults.contains_key(stored::ORDERS);
    }
}
