//! Long lists, read a page at a time.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::Error;

/// Items that arrive as they are asked for.
pub type Items<'a, T> = BoxStream<'a, Result<T, Error>>;

/// `page` turns a token into a page's items and the next token, which is empty after the last page.
pub(crate) fn paged<'a, T: Send + 'a, F>(page: impl Fn(String) -> F + Send + 'a) -> Items<'a, T>
where
    F: Future<Output = Result<(Vec<T>, String), Error>> + Send + 'a,
{
    let pages = stream::try_unfold(Some(String::new()), move |token| {
        let page = token.map(&page);
        async move {
            let Some(page) = page else { return Ok::<_, Error>(None) };
            let (items, next) = page.await?;
            Ok(Some((stream::iter(items).map(Ok), Some(next).filter(|token| !token.is_empty()))))
        }
    });
    pages.try_flatten().boxed()
}
