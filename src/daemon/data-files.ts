// The files in the data folder by which other commands find the daemon.
export const ADMIN_TOKEN_FILE = "admin.token";
export const ADMIN_URL_FILE = "admin.url";
export const VIEWER_TOKEN_FILE = "viewer.token";
/** The certificate that the admin API is serving. */
export const ADMIN_CERTIFICATE_FILE = "admin.pin";
export const LOCK_FILE = "daemon.lock";

export const STORE_FILE = "registry.mdb";
/** Says whether the registry is in LMDB or in etcd. */
export const STORE_KIND_FILE = "registry.place";
