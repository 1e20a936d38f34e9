"""Bringing tuneline and the user's requirements into any image. `docs/images.md` describes it.

On the client: `requirement_files`, `own_copy` and `container`. In a pod, in this order: `bootstrap`,
`assembly` with `layers` and `installer`, and `site_hook`. Those have only the standard library and obstore.
"""
