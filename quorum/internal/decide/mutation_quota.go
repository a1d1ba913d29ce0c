package decide

// A Quota is charged, topic by topic, for the partitions that a decision creates or deletes, and may refuse them.
// It is asked last, so a topic that is refused for another reason costs nothing. As in Kafka, one that is only validated is charged.
type Quota func(partitions int) error

func charge(quotas []Quota, partitions int) error {
	for _, q := range quotas {
		if err := q(partitions); err != nil {
			return err
		}
	}
	return nil
}
