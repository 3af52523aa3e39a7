//! Treasurers, and what each user may see.

use gridcoop_model::Name;
use gridcoop_proto::v1;
use gridcoop_service_kit::caller::User;
use gridcoop_service_kit::database::status;
use tonic::Status;

use super::{Answer, Service, optional, parse};
use crate::database::Sight;

/// `None` for staff, who see everything.
pub(super) async fn sight(service: &Service, user: &User) -> Answer<Option<Sight>> {
    if user.staff {
        return Ok(None);
    }
    let treasurers = service.database.treasurers(Some(&user.institution)).await.map_err(status)?;
    let treasurer_of = treasurers.iter().any(|it| it.user == user.name.as_str()).then(|| user.institution.clone());
    Ok(Some(Sight { user: user.name.clone(), treasurer_of }))
}

/// The institution that is named, or else the user's own, if she may read all its dealings.
pub(super) async fn readable(service: &Service, user: &User, institution: Option<String>) -> Answer<Name> {
    let institution = optional(institution)?.unwrap_or_else(|| user.institution.clone());
    match sight(service, user).await? {
        None if institution != user.institution => service.directory.check_institution(&institution).await?,
        Some(sight) if sight.treasurer_of.as_ref() != Some(&institution) => {
            return Err(Status::permission_denied(format!(
                "only staff and {institution}'s treasurers may read all its dealings; see \"coop ledger treasurer list\", \
                 or \"coop ledger usage\" for your own"
            )));
        }
        _ => {}
    }
    Ok(institution)
}

pub(super) async fn set_treasurer(
    service: &Service,
    by: User,
    request: v1::SetTreasurerRequest,
) -> Answer<v1::SetTreasurerResponse> {
    let user: Name = parse(&request.user)?;
    let institution = service.directory.users().await?.remove(user.as_str());
    let institution =
        institution.ok_or_else(|| Status::not_found(format!("there is no user {user}; see \"coop user list\"")))?;
    service.database.set_treasurer(&user, request.treasurer.then_some(&*institution)).await.map_err(status)?;
    tracing::info!(%user, treasurer = request.treasurer, by = %by.name, "changed a treasurer");
    Ok(v1::SetTreasurerResponse { institution })
}

pub(super) async fn treasurers(service: &Service, user: User) -> Answer<v1::ListTreasurersResponse> {
    let treasurers = service.database.treasurers((!user.staff).then_some(&user.institution)).await.map_err(status)?;
    Ok(v1::ListTreasurersResponse { treasurers })
}
