"""`babblekit listen`: train an ear on recordings, without labels."""
