//! Passwords: their limits, and Argon2id kept off the threads that serve calls.

use std::sync::Arc;
use std::time::Duration;

use argon2::Argon2;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use gridcoop_model::Invalid;
use gridcoop_service_kit::{invalid, keys};
use tokio::sync::Semaphore;
use tonic::Status;

const MIN_CHARACTERS: usize = 8;
const MAX_BYTES: usize = 1024;
/// Each hash takes a core and 19 MiB.
const AT_ONCE: usize = 2;
const LONGEST_WAIT: Duration = Duration::from_secs(5);

fn check(password: &str) -> Result<(), Invalid> {
    if password.len() > MAX_BYTES {
        Err(Invalid(format!("the password is too long; use at most {MAX_BYTES} bytes")))
    } else if password.chars().count() < MIN_CHARACTERS {
        Err(Invalid(format!("the password is too short; use at least {MIN_CHARACTERS} characters")))
    } else {
        Ok(())
    }
}

fn hash(password: &str) -> Result<String, Status> {
    let hash = Argon2::default().hash_password(password.as_bytes());
    hash.map(|hash| hash.to_string()).map_err(|error| Status::internal(format!("cannot hash a password: {error}")))
}

pub(crate) struct Passwords {
    turns: Arc<Semaphore>,
    /// Checked when there is no such user, so that the time taken does not tell.
    decoy: String,
}

impl Passwords {
    pub(crate) fn new() -> Result<Self, Status> {
        Ok(Self { turns: Semaphore::new(AT_ONCE).into(), decoy: hash(&keys::random_secret())? })
    }

    pub(crate) async fn hash(&self, password: String) -> Result<String, Status> {
        check(&password).map_err(invalid)?;
        self.in_turn(move || hash(&password)).await?
    }

    pub(crate) async fn matches(&self, password: String, hash: Option<String>) -> Result<bool, Status> {
        if password.len() > MAX_BYTES {
            return Ok(false);
        }
        let hash = hash.unwrap_or_else(|| self.decoy.clone());
        self.in_turn(move || Argon2::default().verify_password(password.as_bytes(), hash.as_str()).is_ok()).await
    }

    async fn in_turn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Status> {
        let Ok(Ok(turn)) = tokio::time::timeout(LONGEST_WAIT, self.turns.clone().acquire_owned()).await else {
            return Err(Status::unavailable("too many people are signing in at once; try again shortly"));
        };
        // The thread keeps the turn, because it runs on when its caller hangs up.
        let done = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work()
        });
        done.await.map_err(|error| Status::internal(format!("cannot hash a password: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_length_counts_characters_and_the_greatest_bytes() {
        assert!(check(&"é".repeat(7)).unwrap_err().0.contains("at least 8"));
        assert_eq!(check(&"é".repeat(8)), Ok(()));
        assert_eq!(check(&"é".repeat(512)), Ok(()));
        assert!(check(&"é".repeat(513)).unwrap_err().0.contains("at most 1024"));
    }

    #[tokio::test]
    async fn a_password_matches_only_its_own_salted_hash() {
        let passwords = Passwords::new().unwrap();
        let hash = passwords.hash("correct horse".into()).await.unwrap();
        assert_ne!(hash, passwords.hash("correct horse".into()).await.unwrap());
        assert!(passwords.matches("correct horse".into(), Some(hash.clone())).await.unwrap());
        assert!(!passwords.matches("Correct horse".into(), Some(hash)).await.unwrap());
        assert!(!passwords.matches("correct horse".into(), None).await.unwrap());
    }
}
