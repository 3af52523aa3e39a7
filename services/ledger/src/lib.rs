//! The co-operative's books.
