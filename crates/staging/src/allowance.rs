//! Bounds work on files whose size a job chooses, and ends it when nobody waits for it any more.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gridcoop_model::Bytes;

pub(crate) struct Allowance {
    max: Bytes,
    used: u64,
    abandoned: Arc<AtomicBool>,
}

struct Waiter(Arc<AtomicBool>);

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Like `blocking`, but the work's next metered read fails once this future is dropped.
pub(crate) async fn within<T: Send + 'static>(
    max: Bytes,
    work: impl FnOnce(&mut Allowance) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let waiter = Waiter(Arc::default());
    let mut allowance = Allowance { max, used: 0, abandoned: waiter.0.clone() };
    crate::blocking(move || work(&mut allowance)).await
}

impl Allowance {
    pub(crate) fn meter<R: Read>(&mut self, reader: R) -> Metered<'_, R> {
        Metered { allowance: self, reader }
    }
}

pub(crate) struct Metered<'a, R> {
    allowance: &'a mut Allowance,
    reader: R,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, Allowance { max, used, abandoned }) = (self.reader.read(buffer)?, &mut *self.allowance);
        *used += count as u64;
        if abandoned.load(Relaxed) {
            Err(io::Error::other("it was stopped"))
        } else if *used > max.0 {
            Err(io::Error::other(format!("it passes the site's limit of {max}")))
        } else {
            Ok(count)
        }
    }
}
