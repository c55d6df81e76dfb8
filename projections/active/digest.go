package active

import "github.com/toolcrib/toolcrib/projections/rows"

// TokenDigest returns the digest of the live token with a name, or nothing.
func TokenDigest(q rows.Querier, tenant, name string) (digest string, err error) {
	err = q.QueryRow(`SELECT coalesce((SELECT digest FROM tokens WHERE tenant = ? AND name = ?), '')`, tenant, name).Scan(&digest)
	return digest, err
}
