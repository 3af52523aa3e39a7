//! Which Unix account a user's jobs run under.

use gridcoop_model::Name;

use crate::config::Accounts;

pub(crate) struct Leases {
    accounts: Accounts,
    /// The pool, the longest unused first.
    pool: Vec<Lease>,
}

struct Lease {
    account: String,
    /// Its last holder.
    user: Option<Name>,
    attempts: u32,
}

impl Leases {
    pub(crate) fn new(accounts: Accounts) -> Self {
        let pool =
            accounts.pool.iter().map(|account| Lease { account: account.clone(), user: None, attempts: 0 }).collect();
        Self { accounts, pool }
    }

    /// Her own, or the one that she had last, or one that holds nobody's files. `None` while all are lent.
    pub(crate) fn choose(&self, user: &Name) -> Option<String> {
        let hers = self.pool.iter().find(|lease| lease.user.as_ref() == Some(user));
        let pooled = hers.or_else(|| self.pool.iter().find(|lease| lease.attempts == 0));
        self.accounts.map.get(user).or(pooled.map(|lease| &lease.account)).cloned()
    }

    pub(crate) fn take(&mut self, account: &str, user: &Name) {
        if let Some(at) = self.pool.iter().position(|lease| lease.account == account) {
            let lease = self.pool.remove(at);
            self.pool.push(Lease { user: Some(user.clone()), attempts: lease.attempts + 1, ..lease });
        }
    }

    pub(crate) fn release(&mut self, account: &str) {
        self.pool.iter_mut().filter(|lease| lease.account == account).for_each(|lease| lease.attempts -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pooled_account_serves_one_user_at_a_time() {
        let [ada, ben, cleo, dan] = ["ada", "ben", "cleo", "dan"].map(|name| name.parse::<Name>().unwrap());
        let mut leases =
            Leases::new(Accounts { map: [(dan.clone(), "own".into())].into(), pool: vec!["a".into(), "b".into()] });
        let mut take = |user| leases.choose(user).inspect(|account| leases.take(account, user)).unwrap_or_default();
        assert_eq!([&ada, &ben, &ada, &cleo, &dan].map(&mut take), ["a", "b", "a", "", "own"]);
        leases.release("a");
        assert_eq!(leases.choose(&cleo), None);
        leases.release("a");
        assert_eq!(leases.choose(&cleo).as_deref(), Some("a"));
    }
}
