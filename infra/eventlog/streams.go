package eventlog

// Streams returns the names of a tenant's streams of a kind.
func (s *Store) Streams(tenant, kind string) (streams []string, err error) {
	rows, err := s.db.Readers.Query(`SELECT DISTINCT stream FROM commits WHERE tenant = ?1 AND stream > ?2 || '/' AND stream < ?2 || '0'`, tenant, kind)
	if err != nil {
		return nil, s.failure(err)
	}
	defer rows.Close()
	for rows.Next() {
		var stream string
		if err := rows.Scan(&stream); err != nil {
			return nil, s.damaged(err.Error())
		}
		streams = append(streams, stream)
	}
	return streams, s.failure(rows.Err())
}
