//! Not written yet.

use async_trait::async_trait;

use crate::{BatchSystem, Commands, Error, Refusal, Request, Sighting, Survey, Terms};

pub struct Pbs;

impl Pbs {
    pub fn new(_: Commands) -> Self {
        Self
    }
}

#[async_trait]
impl BatchSystem for Pbs {
    async fn partitions(&self) -> Result<Vec<String>, Error> {
        todo!()
    }
    async fn survey(&self, _: &Terms) -> Result<Survey, Error> {
        todo!()
    }
    async fn submit(&self, _: &Request) -> Result<String, Refusal> {
        todo!()
    }
    async fn poll(&self, _: &[String]) -> Result<Vec<Sighting>, Error> {
        todo!()
    }
    async fn cancel(&self, _: Option<&str>, _: &[String]) -> Result<(), Error> {
        todo!()
    }
}
